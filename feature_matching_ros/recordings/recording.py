"""What every kind of recording gives: frames, as its camera made them."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.geometry.wheels import WheelSample
from feature_matching_ros.imaging.pairing import SYNC_TOLERANCE_S, tolerance_at
from feature_matching_ros.recordings.motion import ImuSamples

MAX_STAMP_NS = 2**31 * 10**9 - 1  # what a ROS header holds
CALIBRATION_CURE = "give its calibration files with --calibration"

Links = Mapping[str, tuple[str, np.ndarray]]  # each child frame's parent, and its 4x4 pose there


class RawImage(NamedTuple):
    pixels: np.ndarray
    encoding: str  # as in `sensor_msgs/Image`: mono8, bgr8, 32FC1 and so on


class Message(NamedTuple):
    """A bag's message on a topic other than the camera's, serialised as ROS 2 sends it."""

    topic: str
    type_name: str
    data: bytes


class StampedTruth(NamedTuple):
    """True poses at stamps of their own."""

    stamps_ns: np.ndarray  # (n,) int64, increasing
    poses: np.ndarray  # (n, 4, 4), in metres, in any fixed frame
    frame_id: str  # the frame whose poses they are; empty if the source does not say
    source: str  # the topic or the file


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
    # Gives the left image in its colours, where `image` was decoded as grey. For any thread.
    colour_image: Callable[[], RawImage] | None = None
    peer_objects: np.ndarray | None = None  # what another vehicle sees at this time
    # These three were recorded since the frame before.
    messages: tuple[Message, ...] = ()
    imu: ImuSamples | None = None
    wheels: tuple[WheelSample, ...] = ()
    # The moving joints between the base and the camera, at this stamp.
    transforms: Links = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Recording:
    """Frames are read as they are asked for, so memory does not grow with their number."""

    name: str
    sensor: str  # stereo, rgbd or mono
    frames: Callable[[], Iterator[Frame]]
    frame_count: int | None = None  # for progress only: a bag's or a video's may be off
    missing_calibration: str = ""  # what is missing, where the frames have no calibration
    is_rectified: bool = False  # True only if that is known
    is_raw: bool = False  # the same; with neither, the calibration and the images decide
    depth_unit_m: float = 0.0  # for the parameter of this name; 0 if the encoding decides
    frame_id: str = "camera_optical_frame"
    transforms: Links = dataclasses.field(default_factory=dict)
    base_from_camera: np.ndarray | None = None  # 4x4, of the raw left optical frame, from TF
    other_topics: dict[str, str] = dataclasses.field(default_factory=dict)  # with their types
    # Where `imu` and `wheel_odometry` come from: a topic or a file. Absent if there is none.
    sources: dict[str, str] = dataclasses.field(default_factory=dict)
    imu_frame_id: str = "imu"
    imu_calibration: ImuCalibration | None = None  # from a calibration file, or else from TF
    truth: np.ndarray | None = None  # (n, 4, 4): the left optical frame at each frame
    stamped_truth: StampedTruth | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)  # grows while frames are read
    must_be_whole: bool = False  # a bad frame is an error: files can be repaired, messages cannot

    @property
    def rectify(self) -> str:
        """The value for the parameter of this name."""
        return "always" if self.is_raw else "never" if self.is_rectified else "auto"


@dataclasses.dataclass(frozen=True)
class Request:
    """What a user says about a recording. Whatever is left out is found in it."""

    sensor: str | None = None
    calibrations: Sequence[Calibration] = ()  # the left, then the right: these override its own
    # A bag's topic for each of `image`, `right/image`, `depth/image`, their `camera_info`, `imu`,
    # `wheel_odometry` and `truth`.
    topics: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # A bag's further topics to give as `Frame.messages`, and the names to give them under. For
    # `imu` and `wheel_odometry`, the topic that was found replaces one that the bag lacks.
    other_topics: Mapping[str, str] = dataclasses.field(default_factory=dict)
    sync_tolerance_s: float = SYNC_TOLERANCE_S
    colour: bool = False  # grey is quicker to decode
    imu_calibration: ImuCalibration | None = None  # overrides its own
    base_frame: str = "base_link"
    depth_unit_m: float = 0.0  # 0: as the encoding or the data set says
    check_calibration: bool = True  # as the parameter of this name


def pairing_tolerance_s(stamps_ns: Sequence[int], request: Request) -> float:
    """How far apart the two stamps of an exposure may be, given some of one camera's."""
    periods = np.diff(stamps_ns)
    median_ns = np.median(periods[periods > 0]) if (periods > 0).any() else np.inf
    return tolerance_at(request.sync_tolerance_s, float(median_ns) / 1e9)
