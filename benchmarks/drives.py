"""Runs the odometry over recorded and simulated drives, and holds it against their truth."""

import dataclasses
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feature_matching_ros.evaluation.drift import Drift, drift
from feature_matching_ros.geometry import Camera
from feature_matching_ros.geometry.poses import inverse, log, rotation_vector
from feature_matching_ros.odometry import Estimate, EstimatorSettings, Status, VisualOdometry
from feature_matching_ros.recordings.opening import Request, open_recording
from feature_matching_ros.recordings.rectified import rectified_frames
from feature_matching_ros.simulation import Drive, Light, Street

SENSORS = ("stereo", "rgbd", "mono", "mono with wheels")
CHI_SQUARE_95 = 12.59  # six degrees of freedom
_DEPTH_RANGE_M, _INVERSE_DEPTH_NOISE = 20.0, 0.002


class Shot(NamedTuple):
    stamp: float
    left: np.ndarray
    right: np.ndarray | None
    depth_m: np.ndarray | None
    speed_mps: float | None
    truth: np.ndarray


@dataclasses.dataclass(frozen=True)
class Footage:
    """Decoded frames, so that only the odometry is timed."""

    camera: Camera
    shots: list[Shot]
    camera_height: float
    base_from_camera: np.ndarray | None = None

    @classmethod
    def recorded(cls, path: Path, truth: np.ndarray | None = None) -> "Footage":
        recording = open_recording(path, Request())
        frames = list(rectified_frames(recording))
        truth = recording.truth if truth is None else truth
        assert truth is not None
        shots = [
            Shot(f.stamp, f.images.image, f.images.right, f.images.depth_m, None, truth[f.number])
            for f in frames
        ]
        return cls(frames[0].images.camera, shots, camera_height=1.65)  # KITTI's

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

    def follow(self, sensor: str = "stereo", **settings: object) -> "Outcome":
        settings = {"camera_height": self.camera_height * (sensor == "mono"), **settings}
        odometry = VisualOdometry(self.camera, estimator=EstimatorSettings(**settings))
        odometry.estimator.base_from_camera = self.base_from_camera
        start = time.process_time()
        estimates = [
            odometry.track(
                shot.left,
                shot.right if sensor == "stereo" else None,
                stamp=shot.stamp,
                depth_m=shot.depth_m if sensor == "rgbd" else None,
                speed_mps=shot.speed_mps if sensor == "mono with wheels" else None,
            )
            for shot in self.shots
        ]
        cpu_ms = 1000 * (time.process_time() - start) / len(estimates)
        truth = inverse(self.shots[0].truth) @ np.array([shot.truth for shot in self.shots])
        return Outcome(estimates, truth, cpu_ms)


@dataclasses.dataclass(frozen=True)
class Outcome:
    estimates: list[Estimate]
    truth: np.ndarray
    cpu_ms: float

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
    def end_error(self) -> np.ndarray:
        """Metres and radians, as the pose's covariance has them."""
        pose, truth = self.estimates[-1].pose, self.truth[-1]
        turn = rotation_vector(truth[:3, :3] @ pose[:3, :3].T)
        return np.concatenate([truth[:3, 3] - pose[:3, 3], turn])

    @property
    def end_error_share(self) -> float:
        path_m = np.linalg.norm(np.diff(self.truth[:, :3, 3], axis=0), axis=1).sum()
        return float(np.linalg.norm(self.end_error[:3]) / path_m)

    @property
    def scale(self) -> float:
        shifts = np.array([(each.step[:3, 3], true[:3, 3]) for each, true in self._steps()])
        return float((shifts[:, 0] * shifts[:, 1]).sum() / (shifts[:, 1] ** 2).sum())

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
