"""What every kind of recording gives: frames, as its camera made them."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.imaging.synchrony import SYNC_TOLERANCE_S, tolerance_at

MAX_STAMP_NS = 2**31 * 10**9 - 1  # what a ROS header holds
CALIBRATION_CURE = "give the YAML files of camera_calibration with --calibration"


class RawImage(NamedTuple):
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
    image: RawImage | None = None
    calibration: Calibration | None = None
    right: RawImage | None = None
    right_calibration: Calibration | None = None
    depth: RawImage | None = None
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
    missing_calibration: str = ""  # what is missing, where the frames have no calibration
    is_rectified: bool = False  # known to be; otherwise the calibration decides
    frame_id: str = "camera_optical_frame"
    # Each child frame's parent, and its pose there.
    transforms: dict[str, tuple[str, np.ndarray]] = dataclasses.field(default_factory=dict)
    other_topics: dict[str, str] = dataclasses.field(default_factory=dict)  # with their types
    truth: np.ndarray | None = None  # the left optical frame's pose at each frame, for scoring
    warnings: list[str] = dataclasses.field(default_factory=list)  # grows while frames are read
    must_be_whole: bool = False  # a bad file can be put right; a bad message cannot


@dataclasses.dataclass(frozen=True)
class Request:
    """What a user says about a recording. Whatever is left out is found in it."""

    sensor: str | None = None
    calibrations: Sequence[Calibration] = ()  # the left, then the right: these override its own
    # A bag's topic for each of `image`, `right/image`, `depth/image` and their `camera_info`.
    topics: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # A bag's further topics to give as `Frame.messages`, and the names to give them under.
    other_topics: Mapping[str, str] = dataclasses.field(default_factory=dict)
    sync_tolerance_s: float = SYNC_TOLERANCE_S
    colour: bool = False  # grey is quicker to decode


def pairing_tolerance_ns(stamps_ns: Sequence[int], request: Request) -> float:
    """How far apart the two stamps of an exposure may be, given some of one camera's."""
    periods = np.diff(stamps_ns)
    usual_ns = np.median(periods[periods > 0]) if (periods > 0).any() else np.inf
    return 1e9 * tolerance_at(request.sync_tolerance_s, float(usual_ns) / 1e9)
