"""The TF tree, sensor mounts, and odometry in the base frame."""
