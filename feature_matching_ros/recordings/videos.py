"""Video files, through OpenCV."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2

from feature_matching_ros.imaging.images import check_size, to_grey
from feature_matching_ros.recordings.recording import Frame, RawImage, Recording, Request
from feature_matching_ros.support.errors import InputError


def open_video(path: Path, request: Request) -> Recording:
    capture = _capture(path)
    count = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
    period_ns = round(1e9 / max(capture.get(cv2.CAP_PROP_FPS), 1))
    capture.release()
    if request.sensor not in (None, "mono"):
        raise InputError(f"{path} is no {request.sensor} recording: a video has one camera")
    calibration = request.calibrations[0] if request.calibrations else None

    def frames() -> Iterator[Frame]:
        capture, stamp_ns = _capture(path), -period_ns
        for number in itertools.count():
            was_read, image = capture.read()
            if not was_read:
                break
            # Phones vary their rate, so the file's own times count, where it has any.
            stored_ns = round(capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
            stamp_ns = stored_ns if stored_ns > stamp_ns else stamp_ns + period_ns
            in_colour = functools.partial(RawImage, image, "bgr8")
            pixels = in_colour() if request.colour else RawImage(to_grey(image), "mono8")
            yield Frame(str(number), stamp_ns, pixels, calibration, colour_image=in_colour)
        if number < 0.9 * count:  # many containers only estimate their count
            recording.warnings.append(f"{path} is cut off: it has {number} of {count} frames")

    recording = Recording(str(path), "mono", frames, count or None)
    if calibration is None:
        recording.missing_calibration = f"{path} has no calibration"
    return recording


def _capture(path: Path) -> cv2.VideoCapture:
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    # FFmpeg would play any text file as a terminal's screen.
    if not capture.isOpened() or path.suffix.lower() == ".txt":
        raise InputError(f"{path} is neither a bag nor a readable video")
    width, height = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
    check_size(int(width), int(height), str(path))
    return capture
