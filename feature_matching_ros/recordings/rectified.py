"""Any recording as rectified grey frames, for work that needs no nodes."""

import dataclasses
from collections.abc import Iterator

from feature_matching_ros.geometry.rectification import RectifiedImages, Rectifier
from feature_matching_ros.imaging.encodings import GreyConverter, depth_metres
from feature_matching_ros.recordings.recording import CALIBRATION_CURE, Recording
from feature_matching_ros.support.errors import InputError


@dataclasses.dataclass(frozen=True)
class RectifiedFrame:
    number: int  # from 0, counting frames that were skipped
    name: str
    stamp: float
    images: RectifiedImages


def rectified_frames(recording: Recording) -> Iterator[RectifiedFrame]:
    """A bad file raises `InputError`. A bag's bad frame is skipped, and named in its warnings."""
    if recording.missing_calibration:
        raise InputError(f"{recording.missing_calibration}: {CALIBRATION_CURE}")
    grey, calibrations, rectifier = GreyConverter(), None, None
    faults, count = [], 0
    for number, frame in enumerate(recording.frames()):
        try:
            if frame.image is None or frame.calibration is None:
                raise InputError(frame.fault)
            if rectifier is None or calibrations != (frame.calibration, frame.right_calibration):
                calibrations = frame.calibration, frame.right_calibration
                rectifier = Rectifier(*calibrations, "never" if recording.is_rectified else "auto")
            images = rectifier.rectify(
                grey.convert(*frame.image),
                grey.convert(*frame.right) if frame.right else None,
                depth_metres(*frame.depth) if frame.depth else None,
            )
        except InputError as error:
            faults.append(f"frame {frame.name} of {recording.name}: {error}")
            if recording.must_be_whole:
                raise InputError(faults[0]) from error
            continue
        count += 1
        yield RectifiedFrame(number, frame.name, frame.stamp_ns / 1e9, images)
    if not count:
        raise InputError(faults[0] if faults else f"{recording.name} has no frames")
    if faults:
        recording.warnings.append(f"{len(faults)} frames were skipped, the first being {faults[0]}")
