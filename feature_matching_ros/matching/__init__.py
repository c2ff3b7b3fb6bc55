"""Descriptor matching, and the geometric model between two images."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.matching.image_motion import ImageMotionEstimator, ImageMotionSettings
    from feature_matching_ros.matching.matcher import Pairs, match
    from feature_matching_ros.matching.photos import relate_photos
    from feature_matching_ros.matching.relating import MatchSettings, Relation

__all__ = [
    "ImageMotionEstimator",
    "ImageMotionSettings",
    "MatchSettings",
    "Pairs",
    "Relation",
    "match",
    "relate_photos",
]
__getattr__ = lazy_exports(__name__)
