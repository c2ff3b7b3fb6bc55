"""HOG vehicle detection, tracking and training."""
