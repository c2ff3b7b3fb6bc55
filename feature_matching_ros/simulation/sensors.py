"""An IMU and wheel odometry on a simulated vehicle, with the errors of real ones."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.imu import ImuCalibration, ImuNoise

BaseTrajectory = Callable[[float], np.ndarray]  # from seconds to the 4x4 `world_from_base`, z up

_GRAVITY = np.array([0.0, 0.0, -9.81])
_DIFFERENCE_S = 0.01


@dataclasses.dataclass(frozen=True)
class SimulatedImu:
    """`mount` is x, y, z, roll, pitch and yaw on the base. Its stamps are `time_offset_s` late."""

    rate_hz: float = 200.0
    mount: tuple[float, ...] = (0.0, 0.0, 1.5, 0.0, 0.0, 0.0)
    noise: ImuNoise = dataclasses.field(default_factory=ImuNoise)
    gyro_bias: tuple[float, ...] = (0.01, -0.02, 0.015)  # rad/s
    accelerometer_bias: tuple[float, ...] = (0.05, -0.1, 0.08)  # m/s²
    vibration_mps2: float = 0.0  # the sigma of each sample
    time_offset_s: float = 0.0
    seed: int = 0

    @property
    def base_from_imu(self) -> np.ndarray:
        return poses.pose_from(poses.rotation_from_rpy(*self.mount[3:]), self.mount[:3])

    def calibration(self, base_from_camera: np.ndarray) -> ImuCalibration:
        """With the true mount, and without the time offset."""
        return ImuCalibration(poses.inverse(base_from_camera) @ self.base_from_imu)

    def samples(
        self, motion: BaseTrajectory, start: float, end: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Stamps (n,), angular velocities (n, 3) and specific forces (n, 3), in the IMU's frame."""
        stamps = np.arange(math.ceil(start * self.rate_hz), end * self.rate_hz) / self.rate_hz
        mount, rates, forces = self.base_from_imu, [], []
        for seconds in stamps - self.time_offset_s:
            before, now, after = (
                motion(seconds + side * _DIFFERENCE_S) @ mount for side in (-1, 0, 1)
            )
            rates.append(
                poses.rotation_vector(before[:3, :3].T @ after[:3, :3]) / (2 * _DIFFERENCE_S)
            )
            acceleration = (before - 2 * now + after)[:3, 3] / _DIFFERENCE_S**2
            forces.append((acceleration - _GRAVITY) @ now[:3, :3])
        random, noise, root = np.random.default_rng(self.seed), self.noise, math.sqrt(self.rate_hz)
        white, walk = random.normal(size=(2, 2, len(stamps), 3))
        walk = walk.cumsum(axis=1) / root
        gyro = (
            noise.gyroscope_noise_density * root * white[0] + noise.gyroscope_random_walk * walk[0]
        )
        force_sigma = math.hypot(noise.accelerometer_noise_density * root, self.vibration_mps2)
        accelerometer = force_sigma * white[1] + noise.accelerometer_random_walk * walk[1]
        return (
            stamps,
            rates + gyro + self.gyro_bias,
            forces + accelerometer + self.accelerometer_bias,
        )


@dataclasses.dataclass(frozen=True)
class SimulatedWheels:
    """Each of `slips` is a start and an end in seconds, and the wheels' excess speed in m/s."""

    rate_hz: float = 50.0
    scale: float = 1.0
    noise_mps: float = 0.005
    slips: tuple[tuple[float, float, float], ...] = ()
    seed: int = 0

    def samples(
        self, motion: BaseTrajectory, start: float, end: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Stamps (n,), velocities (n, 2) and yaw rates (n,), in the base frame."""
        stamps = np.arange(math.ceil(start * self.rate_hz), end * self.rate_hz) / self.rate_hz
        steps = (
            poses.inverse(motion(at - _DIFFERENCE_S)) @ motion(at + _DIFFERENCE_S) for at in stamps
        )
        twists = np.array([poses.log(step) for step in steps]) / (2 * _DIFFERENCE_S)
        noise = np.random.default_rng(self.seed).normal(0, self.noise_mps, len(stamps))
        velocities = self.scale * twists[:, :2]
        velocities[:, 0] += noise * (
            np.abs(velocities[:, 0]) > 1e-6
        )  # encoders read exactly zero at rest
        for slip_start, slip_end, extra_mps in self.slips:
            velocities[(stamps >= slip_start) & (stamps < slip_end), 0] += extra_mps
        return stamps, velocities, twists[:, 5]
