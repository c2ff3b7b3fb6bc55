"""Any recording as rectified grey frames, for work that needs no nodes."""

import collections
import dataclasses
from collections.abc import Iterator

from feature_matching_ros.geometry.rectification import RectifiedImages, Rectifier
from feature_matching_ros.geometry.wheels import WheelSample
from feature_matching_ros.imaging.depth import DepthConverter
from feature_matching_ros.imaging.encodings import GreyConverter
from feature_matching_ros.recordings.motion import ImuSamples, to_seconds
from feature_matching_ros.recordings.recording import CALIBRATION_CURE, Frame, Recording
from feature_matching_ros.support.errors import InputError

LOOK_AHEAD_S = 0.12  # covers an IMU whose clock is up to 100 ms ahead of what its calibration says
_MAX_FRAMES_AHEAD = 30


@dataclasses.dataclass(frozen=True)
class RectifiedFrame:
    """Add all of `imu` and `wheels` to the estimator, in order, before the images.

    They hold the samples that no earlier frame had, up to a little after this frame's stamp.
    """

    number: int  # from 0, counting frames that were skipped
    name: str
    stamp: float  # seconds
    images: RectifiedImages
    imu: tuple[ImuSamples, ...] = ()
    wheels: tuple[WheelSample, ...] = ()


def rectified_frames(recording: Recording, check: bool = True) -> Iterator[RectifiedFrame]:
    """A bad file raises `InputError`. A bag's bad frame is skipped, and named in its warnings.

    `check` is as the parameter `check_calibration`.
    """
    if recording.missing_calibration:
        raise InputError(f"{recording.missing_calibration}: {CALIBRATION_CURE}")
    grey, calibrations, rectifier = GreyConverter(), None, None
    depth = DepthConverter(recording.depth_unit_m)
    faults, count = [], 0
    imu, wheels = list[ImuSamples](), list[WheelSample]()
    for number, frame in enumerate(_read_ahead(recording, imu, wheels)):
        try:
            if frame.image is None or frame.calibration is None:
                raise InputError(frame.fault)
            if rectifier is None or calibrations != (frame.calibration, frame.right_calibration):
                calibrations = frame.calibration, frame.right_calibration
                rectifier = Rectifier(*calibrations, recording.rectify, check=check)
            images = rectifier.rectify(
                grey.convert(*frame.image),
                grey.convert(*frame.right, side=1) if frame.right else None,
                depth.convert(*frame.depth) if frame.depth else None,
            )
        except InputError as error:
            faults.append(f"frame {frame.name} of {recording.name}: {error}")
            if recording.must_be_whole:
                raise InputError(faults[0]) from error
            continue
        count += 1
        recording.warnings += [new for new in images.warnings if new not in recording.warnings]
        stamp = to_seconds(frame.stamp_ns)
        yield RectifiedFrame(number, frame.name, stamp, images, (*imu,), (*wheels,))
        imu.clear()
        wheels.clear()
    if not count:
        raise InputError(faults[0] if faults else f"{recording.name} has no frames")
    if faults:
        recording.warnings.append(f"{len(faults)} frames were skipped, the first being {faults[0]}")


def _read_ahead(
    recording: Recording, imu: list[ImuSamples], wheels: list[WheelSample]
) -> Iterator[Frame]:
    """Holds each frame back until the samples just after it are in the two lists."""
    offset_s = recording.imu_calibration.time_offset_s if recording.imu_calibration else 0.0
    ahead_ns = 1e9 * (LOOK_AHEAD_S + max(offset_s, 0)) if recording.sources else 0
    waiting = collections.deque[Frame]()
    for frame in recording.frames():
        waiting.append(frame)
        imu += [frame.imu] if frame.imu else []
        wheels += frame.wheels
        while waiting and (
            not 0 <= frame.stamp_ns - waiting[0].stamp_ns < ahead_ns
            or len(waiting) > _MAX_FRAMES_AHEAD
        ):
            yield waiting.popleft()
    yield from waiting
