"""Camera motion from tracks, with its covariance."""

from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.odometry.settings import EstimatorSettings
from feature_matching_ros.odometry.visual_odometry import VisualOdometry

__all__ = ["Estimate", "EstimatorSettings", "Status", "VisualOdometry"]
