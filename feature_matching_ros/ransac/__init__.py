"""One RANSAC loop, and a file for each model."""
