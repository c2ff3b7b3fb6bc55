"""What every kind of recording gives: frames, as its camera made them."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry.calibration import Calibration


class Picture(NamedTuple):
    pixels: np.ndarray
    encoding: str  # as in `sensor_msgs/Image`: mono8, bgr8, 32FC1 and so on


class Message(NamedTuple):
    """A bag's message on a topic other than the camera's, serialised as ROS 2 sends it."""

    topic: str
    type_name: str
    data: bytes


@dataclasses.dataclass(frozen=True)
class Frame:
    """One exposure. One that cannot be read has a fault and no image."""

    name: str  # the file's stem, or the frame's number
    stamp_ns: int
    image: Picture | None = None
    calibration: Calibration | None = None
    right: Picture | None = None
    right_calibration: Calibration | None = None
    depth: Picture | None = None
    fault: str = ""
    peer_objects: np.ndarray | None = None  # what another vehicle sees at this time
    messages: tuple[Message, ...] = ()  # those since the frame before


@dataclasses.dataclass
class Recording:
    """Frames are read as they are asked for, so memory does not grow with their number."""

    name: str
    sensor: str  # stereo, rgbd or mono
    frames: Callable[[], Iterator[Frame]]
    frame_count: int | None = None  # for progress only: a bag's or a video's may be off
    is_calibrated: bool = True
    is_rectified: bool = False  # known to be; otherwise the calibration decides
    frame_id: str = "camera_optical_frame"
    # Each child frame's parent, and its pose there.
    static_transforms: dict[str, tuple[str, np.ndarray]] = dataclasses.field(default_factory=dict)
    truth: np.ndarray | None = None  # the left optical frame's pose at each frame, for scoring
    warnings: list[str] = dataclasses.field(default_factory=list)  # grows while frames are read
    must_be_whole: bool = False  # a bad file can be put right; a bad message cannot
