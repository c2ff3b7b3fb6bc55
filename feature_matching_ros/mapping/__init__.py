"""Building maps: SLAM with loop closure, keyframes with given poses, and overhead photos."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.mapping.settings import MapperSettings
    from feature_matching_ros.mapping.slam import Mapper
    from feature_matching_ros.mapping.survey import PosedImages, write_survey
    from feature_matching_ros.mapping.trajectory import TRAJECTORY, loop_segments, optimized_poses

__all__ = [
    "TRAJECTORY",
    "Mapper",
    "MapperSettings",
    "PosedImages",
    "loop_segments",
    "optimized_poses",
    "write_survey",
]
__getattr__ = lazy_exports(__name__)
