"""The estimator's parameters."""

import dataclasses

from feature_matching_ros.geometry.ground import GroundSettings
from feature_matching_ros.geometry.imu import ImuNoise
from feature_matching_ros.support.settings import setting

_FROM_FILE = "0 takes it from the calibration, or else assumes a cheap IMU."


@dataclasses.dataclass(frozen=True)
class EstimatorSettings(GroundSettings):
    window: int = setting(3, "How many keyframes the sliding window holds.", limits=(2, 20))
    planar: bool = setting(False, "The vehicle stays on a flat floor.")
    use_imu: bool = setting(True, "Fuse the IMU, whenever it arrives and its mount is known.")
    gyroscope_noise_density: float = setting(0.0, f"In rad/s/√Hz. {_FROM_FILE}", limits=(0.0, 1.0))
    gyroscope_random_walk: float = setting(0.0, f"In rad/s²/√Hz. {_FROM_FILE}", limits=(0.0, 1.0))
    accelerometer_noise_density: float = setting(
        0.0, f"In m/s²/√Hz. {_FROM_FILE}", limits=(0.0, 10.0)
    )
    accelerometer_random_walk: float = setting(
        0.0, f"In m/s³/√Hz. {_FROM_FILE}", limits=(0.0, 10.0)
    )

    def imu_noise(self, calibrated: ImuNoise | None) -> ImuNoise:
        """The figures that are set here, and the calibration's for the others."""
        figures = vars(calibrated or ImuNoise())
        return ImuNoise(**{name: getattr(self, name) or value for name, value in figures.items()})
