"""Runs the odometry over recorded and simulated drives, and compares it with their truth."""

import dataclasses
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feature_matching_ros.evaluation.drift import Drift, drift
from feature_matching_ros.evaluation.trajectory_error import absolute_trajectory_error
from feature_matching_ros.geometry import Camera
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.geometry.poses import inverse, log, rotation_vector
from feature_matching_ros.odometry import Estimate, EstimatorSettings, Status, VisualOdometry
from feature_matching_ros.recordings.opening import Request, open_recording
from feature_matching_ros.recordings.rectified import rectified_frames
from feature_matching_ros.simulation import Drive, Light, Street

SENSORS = ("stereo", "rgbd", "mono", "mono with wheels")
CHI_SQUARE_95, CHI_SQUARE_5_SIGMA = 12.59, 39.5  # six degrees of freedom
_HAS_POSE = Status.TRACKING, Status.DEAD_RECKONING
_KITTI_HEIGHT_M = 1.65
_CALIBRATION_SIGMAS = 0.002, 0.002, 0.002, 0.001, 0.004, 0.015, 0.015
_DEPTH_RANGE_M, _INVERSE_DEPTH_NOISE = 20.0, 0.002


class Shot(NamedTuple):
    stamp: float
    left: np.ndarray
    right: np.ndarray | None
    depth_m: np.ndarray | None
    speed_mps: float | None
    truth: np.ndarray
    imu: tuple[tuple[np.ndarray, np.ndarray, np.ndarray | None], ...] = ()  # for `add_imu`
    wheels: tuple[tuple[np.ndarray, np.ndarray, np.ndarray | None], ...] = ()  # for `add_wheels`


@dataclasses.dataclass(frozen=True)
class Footage:
    """Decoded frames, so that only the odometry is timed."""

    camera: Camera
    shots: list[Shot]
    camera_height: float
    base_from_camera: np.ndarray | None = None
    imu: ImuCalibration | None = None

    @classmethod
    def recorded(cls, path: Path, truth: np.ndarray | None = None) -> "Footage":
        """`truth` has a pose of the raw optical frame for each frame."""
        recording = open_recording(path, Request())
        frames = list(rectified_frames(recording))
        truth = recording.truth if truth is None else truth
        assert truth is not None
        first, imu = frames[0].images, recording.imu_calibration
        shots = [
            Shot(
                frame.stamp,
                frame.images.image,
                frame.images.right,
                frame.images.depth_m,
                None,
                truth[frame.number] @ first.optical_from_rectified,
                tuple((s.stamps, s.angular_velocity, s.linear_acceleration) for s in frame.imu),
            )
            for frame in frames
        ]
        imu = imu and imu.rectified(first.optical_from_rectified)
        return cls(first.camera, shots, _KITTI_HEIGHT_M, imu=imu)

    @classmethod
    def simulated(cls, drive: Drive) -> "Footage":
        random, shots = np.random.default_rng(drive.seed), []
        for frame, truth in zip(drive, drive.poses, strict=True):
            noise = _INVERSE_DEPTH_NOISE * random.standard_normal(frame.depth_m.shape, np.float32)
            in_range = frame.depth_m < _DEPTH_RANGE_M
            depth_m = in_range / (1 / np.minimum(frame.depth_m, _DEPTH_RANGE_M) + noise)
            shots.append(
                Shot(frame.stamp, frame.left, frame.right, depth_m, frame.speed_mps, truth)
            )
        return cls(drive.camera, shots, drive.mount[2], drive.base_from_camera)

    def cut(self, indices: Iterable[int]) -> "Footage":
        """Time runs forward, whichever way the frames do."""
        shots = [self.shots[index] for index in indices]
        shots = [shot._replace(stamp=abs(shot.stamp - shots[0].stamp)) for shot in shots]
        return dataclasses.replace(self, shots=shots)

    def blanked(self, start_s: float, seconds: float) -> "Footage":
        """With black images for a while."""
        start, black = self.shots[0].stamp + start_s, np.zeros_like(self.shots[0].left)
        shots = [
            shot._replace(left=black, right=black) if 0 <= shot.stamp - start < seconds else shot
            for shot in self.shots
        ]
        return dataclasses.replace(self, shots=shots)

    def miscalibrated(self, random: np.random.Generator) -> "Footage":
        """With the errors of a usual calibration, which the simulator's lens does not have."""
        camera = self.camera
        focal, cx, cy, yaw, baseline, height, wheels = random.normal(
            0, _CALIBRATION_SIGMAS
        ).tolist()
        camera = Camera(
            camera.fx * (1 + focal),
            camera.fy * (1 + focal),
            camera.cx + cx * camera.fx,
            camera.cy + cy * camera.fy,
            camera.baseline_m * (1 + baseline),
            yaw * camera.fx,
        )
        shots = [
            shot._replace(
                depth_m=shot.depth_m * (1 + baseline), speed_mps=shot.speed_mps * (1 + wheels)
            )
            for shot in self.shots
        ]
        return Footage(camera, shots, self.camera_height * (1 + height), self.base_from_camera)

    def follow(self, sensor: str = "stereo", **settings: object) -> "Outcome":
        """The IMU is fused if there is one, unless `use_imu` is false."""
        settings = {"camera_height": self.camera_height * (sensor == "mono"), **settings}
        odometry = VisualOdometry(
            self.camera, imu=self.imu, estimator=EstimatorSettings(**settings)
        )
        odometry.estimator.base_from_camera = self.base_from_camera
        estimates, start = [], time.process_time()
        for shot in self.shots:
            for samples in shot.imu:
                odometry.add_imu(*samples)
            for samples in shot.wheels:
                odometry.add_wheels(*samples)
            estimate = odometry.track(
                shot.left,
                shot.right if sensor == "stereo" else None,
                stamp=shot.stamp,
                depth_m=shot.depth_m if sensor == "rgbd" else None,
                speed_mps=shot.speed_mps if sensor == "mono with wheels" else None,
            )
            estimates.append(estimate)
        cpu_ms = 1000 * (time.process_time() - start) / len(estimates)
        truth = inverse(self.shots[0].truth) @ np.array([shot.truth for shot in self.shots])
        return Outcome(estimates, truth, cpu_ms, odometry.estimator.calibration_states())


@dataclasses.dataclass(frozen=True)
class Outcome:
    estimates: list[Estimate]
    truth: np.ndarray
    cpu_ms: float
    calibration_states: dict[str, float] = dataclasses.field(default_factory=dict)

    @property
    def poses(self) -> np.ndarray:
        return np.array([estimate.pose for estimate in self.estimates])

    @property
    def untracked(self) -> list[int]:
        return [at for at, each in enumerate(self.estimates) if each.status != Status.TRACKING]

    def drift(self, lengths_m: Sequence[float] = (100, 200)) -> Drift:
        measured = drift(self.poses, self.truth, lengths_m)
        assert measured, "the drive is too short"
        return measured

    @property
    def with_pose(self) -> list[int]:
        """The frames that are tracked or dead-reckoned."""
        return [at for at, each in enumerate(self.estimates) if each.status in _HAS_POSE]

    @property
    def warnings(self) -> set[str]:
        return {text for estimate in self.estimates for text in estimate.warnings}

    @property
    def ate_m(self) -> float | None:
        return absolute_trajectory_error(self.poses[self.with_pose], self.truth[self.with_pose])

    def error(self, at: int) -> np.ndarray:
        """Metres and radians, as the pose's covariance has them."""
        pose, truth = self.estimates[at].pose, self.truth[at]
        rotation = rotation_vector(truth[:3, :3] @ pose[:3, :3].T)
        return np.concatenate([truth[:3, 3] - pose[:3, 3], rotation])

    @property
    def end_error(self) -> np.ndarray:
        return self.error(-1)

    @property
    def pose_chi_squares(self) -> np.ndarray:
        """Each pose's error, in units of its own covariance."""
        return self.chi_squares_allowing(0.0, 0.0)

    def chi_squares_allowing(self, truth_m: float, truth_deg: float) -> np.ndarray:
        """The same, with the sigmas of the truth's own error."""
        of_truth = np.diag(np.repeat([truth_m, np.radians(truth_deg)], 3) ** 2)
        errors = ((self.estimates[at], self.error(at)) for at in self.with_pose[1:])
        return np.array([e @ np.linalg.solve(each.covariance + of_truth, e) for each, e in errors])

    @property
    def largest_jump(self) -> np.ndarray:
        """Metres and radians by which a pose differs from the one before it and its own step."""
        has_pose = set(self.with_pose)
        pairs = (self.estimates[at - 1 : at + 1] for at in has_pose if at - 1 in has_pose)
        jumps = [log(inverse(before.pose @ now.step) @ now.pose) for before, now in pairs]
        return np.linalg.norm(np.reshape(jumps, (-1, 2, 3)), axis=2).max(axis=0, initial=0.0)

    @property
    def end_error_share(self) -> float:
        path_m = np.linalg.norm(np.diff(self.truth[:, :3, 3], axis=0), axis=1).sum()
        return float(np.linalg.norm(self.end_error[:3]) / path_m)

    @property
    def scale(self) -> float:
        translations = np.array([(each.step[:3, 3], true[:3, 3]) for each, true in self._steps()])
        return float(
            (translations[:, 0] * translations[:, 1]).sum() / (translations[:, 1] ** 2).sum()
        )

    @property
    def chi_squares(self) -> np.ndarray:
        """Each step's error, in units of its own covariance."""
        errors = ((each, log(inverse(each.step) @ true)) for each, true in self._steps())
        return np.array([e @ np.linalg.solve(each.step_covariance, e) for each, e in errors])

    def _steps(self) -> list[tuple[Estimate, np.ndarray]]:
        untracked = set(self.untracked)
        return [
            (self.estimates[at], inverse(self.truth[at - 1]) @ self.truth[at])
            for at in range(1, len(self.truth))
            if not untracked & {at - 1, at}
        ]


def varied_drives(frames: int, seed: int = 0) -> dict[str, Drive]:
    """From a robot's narrow baseline at walking pace to a car's at speed, clean and noisy."""
    town, open_road = Street(seed=seed), Street(seed=seed, straight_m=3 * frames + 200)
    drive = Drive(frames, town, start_m=30, seed=seed)
    changes = {
        "5 cm, 1.2 m/s, 30 Hz, noise 2": {
            "baseline_m": 0.05,
            "speed_mps": 1.2,
            "rate_hz": 30,
            "light": Light(noise=2),
            "mount": (0, 0, 0.6, 0, 0, 0),
        },
        "12 cm, 3 m/s, 20 Hz, noise 4": {
            "baseline_m": 0.12,
            "speed_mps": 3,
            "rate_hz": 20,
            "light": Light(noise=4),
        },
        "54 cm, 8 m/s, 10 Hz, noise 1": {},
        "54 cm, 8 m/s, 10 Hz, noise 6": {"light": Light(noise=6)},
        "54 cm, 25 m/s, 10 Hz, noise 2": {
            "street": open_road,
            "speed_mps": 25,
            "light": Light(noise=2),
        },
    }
    return {name: dataclasses.replace(drive, **change) for name, change in changes.items()}


def share_inside(chi_squares: np.ndarray) -> str:
    """Of the 95 % ellipsoid."""
    return f"{100 * np.mean(chi_squares < CHI_SQUARE_95):.0f} %"
