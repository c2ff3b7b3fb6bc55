"""Lie groups and robust least squares: the pose refiner and the pose graph."""
