"""What the nodes answered to each frame of a recording."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True, slots=True)
class Answer:
    """One node's status for one frame."""

    state: str
    cause: str  # empty when all is well
    milliseconds: float
    counts: dict[str, float]  # the status's other numbers, such as `inliers`


@dataclasses.dataclass(slots=True)
class FrameResult:
    """Poses are 4x4. A field stays None where no node gave it."""

    number: int
    name: str  # the file's stem, or the number
    stamp_ns: int
    fault: str = ""  # why the frame could not be read
    answers: dict[str, Answer] = dataclasses.field(default_factory=dict)  # by node
    tracked: bool = False
    pose: np.ndarray | None = None  # the left optical frame, relative to its first pose
    position_sigma_m: float | None = None
    speed_mps: float | None = None
    objects: np.ndarray | None = None  # rows of `vehicles.objects.OBJECT`
    fix: np.ndarray | None = None  # the left optical frame in the map, verified
    filtered: np.ndarray | None = None  # the same, as the navigation filter has it
    correspondences: np.ndarray | None = None
    unseen_objects: np.ndarray | None = None
    peer_pose: np.ndarray | None = None  # the other vehicle in our vehicle's frame
    image_motion: np.ndarray | None = None  # one row, or none where it is unknown

    @property
    def stamp(self) -> float:
        return self.stamp_ns / 1e9


@dataclasses.dataclass
class Results:
    """A whole replay, or as much of it as ran."""

    recording: str
    sensor: str
    nodes: list[str]
    frames: list[FrameResult] = dataclasses.field(default_factory=list)
    truth: np.ndarray | None = None  # a pose for each frame, as the recording gives them
    pictures: dict[int, bytes] = dataclasses.field(default_factory=dict)  # JPEG, by frame number
    warnings: list[str] = dataclasses.field(default_factory=list)  # about the whole recording
    interrupted: bool = False
    seconds: float = 0.0  # on the clock, from the first frame to the last answer

    def poses(self) -> np.ndarray:
        """One for each frame. A frame that has none keeps the one before."""
        poses, pose = [], np.eye(4)
        for frame in self.frames:
            pose = pose if frame.pose is None else frame.pose
            poses.append(pose)
        return np.reshape(poses, (-1, 4, 4))
