"""One RANSAC loop, and a file for each model. A model is compiled when it is first used."""

from feature_matching_ros.ransac.absolute_pose import AbsolutePose
from feature_matching_ros.ransac.fitting import Fit, iterations_needed, ransac
from feature_matching_ros.ransac.homography import Homography
from feature_matching_ros.ransac.model import Model

__all__ = ["AbsolutePose", "Fit", "Homography", "Model", "iterations_needed", "ransac"]
