"""Keypoints and descriptors of one image: blobs, corners, ORB and SIFT."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.features.kinds import Features, find_features

__all__ = ["Features", "find_features"]
__getattr__ = lazy_exports(__name__)
