"""The nodes' results for each frame of a recording."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True, slots=True)
class NodeStatus:
    """One node's `~/status` for one frame."""

    state: str
    cause: str  # empty when all is well
    milliseconds: float
    counts: dict[str, float]  # the status's other numbers, such as `inliers`
    warnings: tuple[str, ...] = ()  # those that did not change the state


@dataclasses.dataclass(slots=True)
class FrameResult:
    """Poses are 4x4, in metres. A field stays None where no node gave it."""

    number: int
    name: str  # the file's stem, or the number
    stamp_ns: int
    fault: str = ""  # why the frame could not be read
    statuses: dict[str, NodeStatus] = dataclasses.field(default_factory=dict)  # by node
    tracked: bool = False
    dead_reckoned: bool = False  # the IMU or the wheels gave the pose, without the camera
    pose: np.ndarray | None = None  # the left optical frame, relative to its first pose
    odom_from_base: np.ndarray | None = None  # as published
    base_from_camera: np.ndarray | None = None  # the mount of the left optical frame
    position_sigma_m: float | None = None
    speed_mps: float | None = None
    objects: np.ndarray | None = None  # rows of `vehicles.objects.OBJECT`
    fix: np.ndarray | None = None  # the left optical frame in the map, verified in this image
    map_pose: np.ndarray | None = None  # the same, from the navigation filter
    optimized_pose: np.ndarray | None = None  # the same, after the mapper's last optimisation
    correspondences: np.ndarray | None = None
    unseen_objects: np.ndarray | None = None
    peer_pose: np.ndarray | None = None  # the other vehicle in our vehicle's frame
    image_motion: np.ndarray | None = None  # one row, or none where it is unknown

    @property
    def stamp(self) -> float:
        """In seconds."""
        return self.stamp_ns / 1e9

    @property
    def metric_pose(self) -> np.ndarray | None:
        """`pose`, unless the frame is lost or has no scale."""
        return self.pose if self.tracked or self.dead_reckoned else None


@dataclasses.dataclass(frozen=True)
class LoopClosure:
    """A loop edge of the pose graph, between two keyframes."""

    positions: np.ndarray  # (2, 3), in the map, in metres
    frames: tuple[int, int] | None  # their numbers; None if one is from an earlier drive


@dataclasses.dataclass
class Results:
    """A whole replay, or as much of it as ran."""

    recording: str
    sensor: str
    nodes: list[str]
    frames: list[FrameResult] = dataclasses.field(default_factory=list)
    # (n, 4, 4): the left optical frame at each frame, in any fixed frame. NaN where unknown.
    truth: np.ndarray | None = None
    loop_closures: list[LoopClosure] = dataclasses.field(default_factory=list)
    map_summary: str = ""  # what the mapper said when it saved the map
    debug_images: dict[int, bytes] = dataclasses.field(default_factory=dict)  # JPEG, by frame
    warnings: list[str] = dataclasses.field(default_factory=list)  # about the whole recording
    interrupted: bool = False
    seconds: float = 0.0  # wall-clock time, from the first frame to the last result

    def poses(self) -> np.ndarray:
        """(n, 4, 4): each frame's `pose`. A frame that has none keeps the previous one."""
        poses, pose = [], np.eye(4)
        for frame in self.frames:
            pose = pose if frame.pose is None else frame.pose
            poses.append(pose)
        return np.reshape(poses, (-1, 4, 4))
