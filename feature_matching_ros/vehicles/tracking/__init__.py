"""Tracks vehicles over time: their ids, positions, velocities and times to collision."""

from feature_matching_ros.vehicles.tracking.tracker import TrackingSettings, VehicleTracker, warm_up
from feature_matching_ros.vehicles.tracking.upright import UprightView

__all__ = ["TrackingSettings", "UprightView", "VehicleTracker", "warm_up"]
