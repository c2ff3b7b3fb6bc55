"""The odometry's front end: corners, their depths, and tracks from frame to frame."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.tracking.extractor import ExtractorSettings, FeatureExtractor
    from feature_matching_ros.tracking.keypoints import KEYPOINT
    from feature_matching_ros.tracking.tracker import MATCH, Tracker, TrackerSettings

__all__ = [
    "KEYPOINT",
    "MATCH",
    "ExtractorSettings",
    "FeatureExtractor",
    "Tracker",
    "TrackerSettings",
]
__getattr__ = lazy_exports(__name__)
