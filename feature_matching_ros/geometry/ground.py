"""Where the ground is, which gives one camera's odometry and the vehicles' ranges their metres."""

import dataclasses

from feature_matching_ros.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class GroundSettings(Settings):
    camera_height: float = setting(
        0.0, "Metres from the ground up to the camera; 0 if unknown.", limits=(0.0, 1000.0)
    )
