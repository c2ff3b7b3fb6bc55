"""Keypoints, their descriptors and their depth."""
