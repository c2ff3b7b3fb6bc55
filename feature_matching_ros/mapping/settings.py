"""The mapper's settings."""

import dataclasses

from feature_matching_ros.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class MapperSettings(Settings):
    keyframe_features: int = setting(
        1200, "Features to find in each keyframe.", limits=(200, 20_000), live=False
    )
    keyframe_distance: float = setting(
        0.1,
        "The distance between keyframes across the view, as a share of the scene's median depth.",
        limits=(0.02, 0.5),
        live=False,
    )
    keyframe_forward_distance: float = setting(
        0.2,
        "The same along the optical axis, where a step gives about half the parallax.",
        limits=(0.02, 0.5),
        live=False,
    )
    keyframe_angle: float = setting(
        0.3, "The rotation between keyframes, in radians.", limits=(0.05, 1.0), live=False
    )
    min_loop_inliers: int = setting(
        30, "Landmarks that must agree on a loop closure.", limits=(10, 1000), live=False
    )
