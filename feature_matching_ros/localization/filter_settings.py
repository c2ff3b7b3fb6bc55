"""What the navigation filter assumes of the vehicle and its odometry."""

import dataclasses

from feature_matching_ros.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class FilterSettings(Settings):
    position_noise: float = setting(
        0.01,
        "The odometry's least random error after a metre, in metres. It grows with the root of "
        "the distance.",
        limits=(1e-4, 1.0),
    )
    heading_noise: float = setting(
        0.0005, "The same for its heading, in radians.", limits=(1e-6, 1.0)
    )
    acceleration: float = setting(
        2.0,
        "Without odometry: how much the speed typically changes in a second, in m/s.",
        limits=(0.01, 100.0),
    )
    angular_acceleration: float = setting(
        0.3, "The same for the angular velocity, in rad/s.", limits=(0.001, 100.0)
    )
    gate: float = setting(
        5.5, "A fix is refused beyond this Mahalanobis distance.", limits=(2.0, 1000.0)
    )
    recovery_fixes: int = setting(
        4,
        "The filter restarts after this many refused fixes in a row that agree with one "
        "another, if they span half a second.",
        limits=(2, 1000),
    )
    recovery_distance: float = setting(
        25.0,
        "If the odometry was driving and rules their place out, they must also agree over this "
        "many metres: more than a truck's length.",
        limits=(0.0, 10_000.0),
    )
    history: float = setting(5.0, "How late a fix may come, in seconds.", limits=(0.1, 60.0))
