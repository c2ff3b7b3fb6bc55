"""Camera motion from tracks, with its covariance."""
