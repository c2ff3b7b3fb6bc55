"""Distances, searches and filters for descriptors, and the tracks that odometry follows."""

from feature_matching_ros.matching.matcher import Pairs, match

__all__ = ["Pairs", "match"]
