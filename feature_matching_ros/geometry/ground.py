"""The camera's height, which gives metric scale to monocular odometry and vehicle ranges."""

import dataclasses

from feature_matching_ros.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class GroundSettings(Settings):
    camera_height: float = setting(
        0.0, "Metres from the ground up to the camera; 0 if unknown.", limits=(0.0, 1000.0)
    )
