"""A vehicle with a camera, driving along a street."""

import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np

from feature_matching_ros.geometry import Camera
from feature_matching_ros.geometry.poses import (
    base_from_optical,
    inverse,
    pose_from,
    rotation_from_rpy,
)
from feature_matching_ros.simulation import models
from feature_matching_ros.simulation.bodies import Body
from feature_matching_ros.simulation.scene import Light, Scene, View
from feature_matching_ros.simulation.street import LANE_M, Street
from feature_matching_ros.support.errors import InputError

_BRAKING_S = 2.0
_BLUR_SAMPLES = 5


def camera_for(size: tuple[int, int], baseline_m: float = 0.54) -> Camera:
    """A camera with a horizontal field of view of 82°, for this width and height in pixels."""
    width, height = size
    return Camera(0.575 * width, 0.575 * width, (width - 1) / 2, (height - 1) / 2, baseline_m)


@dataclasses.dataclass(frozen=True)
class Traffic:
    """Another vehicle on the road. With no speed of its own, it keeps pace with ours."""

    ahead_m: float = 12.0
    lane_offset_m: float = -LANE_M / 2
    speed_mps: float | None = None
    is_lorry: bool = False


LORRY = Traffic(ahead_m=7.0, is_lorry=True)  # its back is 3 m from the camera


@dataclasses.dataclass(frozen=True)
class Drive:
    """A sequence of frames, each rendered when it is asked for.

    The base frame is on the ground, x forward and z up.
    """

    frames: int | None = None  # by default, as many as `laps` takes at full speed
    street: Street = dataclasses.field(default_factory=functools.cache(Street))
    laps: float = 1.0
    speed_mps: float = 8.0
    rate_hz: float = 10.0
    start_m: float = 0.0
    lane_offset_m: float = -LANE_M / 2  # to the left of the centre line
    stops: tuple[tuple[float, float], ...] = ()  # the start and end of each stop, in seconds
    sway_rad: float = 0.004  # of pitch and roll
    size: tuple[int, int] = (640, 240)
    baseline_m: float = 0.54
    lens: Camera | None = None  # in place of `camera_for(size, baseline_m)`
    mount: tuple[float, ...] = (0.0, 0.0, 1.65, 0.0, 0.0, 0.0)  # as the parameter `camera_mount`
    light: Light = dataclasses.field(default_factory=lambda: Light(noise=1.0))
    exposure_s: float = 0.0  # blurs the images by the motion in that time
    colour: bool = False
    traffic: tuple[Traffic, ...] = ()
    seed: int = 0  # of the sensor's noise

    def __post_init__(self) -> None:
        if not self.rate_hz > 0:
            raise InputError(f"rate_hz must be above 0, not {self.rate_hz}")
        if self.frames is None and not self.speed_mps:
            raise InputError("a drive at no speed never ends a lap: give it `frames`")

    def __len__(self) -> int:
        if self.frames is not None:
            return self.frames
        return math.ceil(self.laps * self.street.road.length_m / abs(self.speed_mps) * self.rate_hz)

    def __getitem__(self, index: int) -> "Frame":
        return Frame(self, range(len(self))[index])

    def __iter__(self) -> Iterator["Frame"]:
        return (Frame(self, index) for index in range(len(self)))

    @functools.cached_property
    def camera(self) -> Camera:
        return self.lens or camera_for(self.size, self.baseline_m)

    @functools.cached_property
    def base_from_camera(self) -> np.ndarray:
        """Of the left optical frame."""
        return base_from_optical(self.mount)

    @functools.cached_property
    def poses(self) -> np.ndarray:
        """The truth for odometry: each left optical frame in the first."""
        world_from_cameras = np.array([frame.world_from_camera for frame in self])
        return inverse(world_from_cameras[0]) @ world_from_cameras

    def distance_m(self, seconds: float) -> float:
        """Along the centre line."""
        lost_s = sum(
            _eased(seconds - start + _BRAKING_S) - _eased(seconds - end)
            for start, end in self._stops
        )
        before_s = sum(_eased(_BRAKING_S - start) - _eased(-end) for start, end in self._stops)
        return self.start_m + self.speed_mps * (seconds - lost_s + before_s)

    def world_from_base(self, seconds: float) -> np.ndarray:
        distance_m = self.distance_m(seconds)
        # The bumps are in the road, so that a vehicle at rest is still.
        roll, pitch = (self.sway_rad * math.sin(distance_m / scale_m) for scale_m in (1.7, 1.1))
        sway = pose_from(rotation_from_rpy(roll, pitch, 0), (0, 0, 0))
        return self.street.road.world_from_road(distance_m, self.lane_offset_m) @ sway

    def world_from_traffic(self, seconds: float) -> list[np.ndarray]:
        poses = []
        for other in self.traffic:
            speed_mps = other.speed_mps
            pace_m = (
                self.distance_m(seconds)
                if speed_mps is None
                else self.start_m + speed_mps * seconds
            )
            sign = -1 if (speed_mps or 0) < 0 else 1
            pose = self.street.road.world_from_road(pace_m + other.ahead_m, other.lane_offset_m)
            poses.append(pose @ np.diag([sign, sign, 1, 1]))
        return poses

    def scene_at(self, seconds: float) -> Scene:
        return self._scene.with_last_at(self.world_from_traffic(seconds))

    @functools.cached_property
    def _stops(self) -> list[tuple[float, float]]:
        """Merges stops that leave no time to accelerate between them."""
        stops: list[tuple[float, float]] = []
        for start, end in sorted(self.stops):
            if stops and start < stops[-1][1] + _BRAKING_S:
                stops[-1] = stops[-1][0], max(end, stops[-1][1])
            else:
                stops.append((start, end))
        return stops

    @functools.cached_property
    def _scene(self) -> Scene:
        random = np.random.default_rng(self.street.seed)
        bodies: list[Body] = [
            models.lorry(np.eye(4)) if other.is_lorry else models.car(np.eye(4), random)
            for other in self.traffic
        ]
        return self.street.scene.with_bodies(bodies) if bodies else self.street.scene


def _eased(seconds: float) -> float:
    """The integral of a ramp that rises from 0 to 1 in the time that braking takes."""
    ramp_s = min(max(seconds, 0), _BRAKING_S)
    return ramp_s**2 / (2 * _BRAKING_S) + max(seconds - _BRAKING_S, 0)


class Frame:
    """One instant of a drive, with its truth."""

    def __init__(self, drive: Drive, index: int) -> None:
        self._drive, self.index = drive, index
        self.stamp = index / drive.rate_hz
        self.world_from_base = drive.world_from_base(self.stamp)
        self.world_from_camera = self.world_from_base @ drive.base_from_camera

    @property
    def speed_mps(self) -> float:
        """Forward, as the wheels would measure it."""
        before, after = (self._drive.world_from_base(self.stamp + sign * 0.01) for sign in (-1, 1))
        return float((after - before)[:3, 3] @ self.world_from_base[:3, 0] / 0.02)

    @functools.cached_property
    def left(self) -> np.ndarray:
        if self._drive.exposure_s:
            return self._blurred(np.eye(4), self._drive.camera, self._noise_seed)
        return self._left_view.image(self._drive.colour, self._noise_seed)

    @functools.cached_property
    def right(self) -> np.ndarray:
        camera = self._drive.camera
        left_from_right = pose_from(np.eye(3), (camera.baseline_m, 0, 0))
        right_camera = dataclasses.replace(camera, cx=camera.cx - camera.disparity_at_infinity_px)
        if self._drive.exposure_s:
            return self._blurred(left_from_right, right_camera, self._noise_seed + 1)
        view = self._view(self.world_from_camera @ left_from_right, right_camera)
        return view.image(self._drive.colour, self._noise_seed + 1)

    @property
    def depth_m(self) -> np.ndarray:
        """Of the left image."""
        return self._left_view.depth_m

    @functools.cached_property
    def _left_view(self) -> View:
        return self._view(self.world_from_camera, self._drive.camera)

    @property
    def _noise_seed(self) -> int:
        return 2 * (1_000_003 * self._drive.seed + self.index)

    def _blurred(self, left_from_camera: np.ndarray, camera: Camera, seed: int) -> np.ndarray:
        drive = self._drive
        mount = drive.base_from_camera @ left_from_camera
        moments = self.stamp + drive.exposure_s * np.linspace(-0.5, 0.5, _BLUR_SAMPLES)
        views = (self._view(drive.world_from_base(at) @ mount, camera) for at in moments)
        return (
            np.mean([view.image(drive.colour, seed) for view in views], axis=0)
            .round()
            .astype(np.uint8)
        )

    def _view(self, world_from_camera: np.ndarray, camera: Camera) -> View:
        drive = self._drive
        return View(drive.scene_at(self.stamp), world_from_camera, camera, drive.size, drive.light)
