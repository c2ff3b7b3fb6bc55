"""The camera's part of the estimator: consensus, landmarks and reprojection factors."""
