"""An IMU's calibration: its extrinsics, its time offset and its noise."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class ImuNoise:
    """Continuous-time densities, as Kalibr and EuRoC give them. The defaults suit a cheap IMU."""

    gyroscope_noise_density: float = 3e-4  # rad/s/√Hz
    gyroscope_random_walk: float = 3e-5  # rad/s²/√Hz
    accelerometer_noise_density: float = 4e-3  # m/s²/√Hz
    accelerometer_random_walk: float = 3e-3  # m/s³/√Hz


@dataclasses.dataclass(frozen=True)
class ImuCalibration:
    """`camera_from_imu` is the 4x4 pose of the IMU in the left optical frame, in metres."""

    camera_from_imu: np.ndarray
    time_offset_s: float = 0.0  # an exposure's time on the IMU's clock, less the image's stamp
    noise: ImuNoise | None = None  # None if the source gives no figures

    def rectified(self, optical_from_rectified: np.ndarray) -> "ImuCalibration":
        """The same IMU, seen from the rectified left camera."""
        camera_from_imu = np.linalg.solve(optical_from_rectified, self.camera_from_imu)
        return dataclasses.replace(self, camera_from_imu=camera_from_imu)
