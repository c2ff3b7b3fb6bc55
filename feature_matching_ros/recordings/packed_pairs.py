"""Recordings of a stereo camera that packs both views into one image."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.stereo_layout import unpack_pair
from feature_matching_ros.recordings.recording import Frame, RawImage, Recording

_SAMPLED_FRAMES = 100  # a video stream may start long before its first key frame


def is_packed(recording: Recording, left: Calibration) -> bool:
    frames = itertools.islice(recording.frames(), _SAMPLED_FRAMES)
    image = next((frame.image for frame in frames if frame.image), None)
    return image is not None and unpack_pair(image.pixels, left) is not None


def unpacked(recording: Recording, left: Calibration, right: Calibration) -> Recording:
    """A stereo recording from one that has a single image for each frame."""
    packed_frames = recording.frames

    def left_half(read: Callable[[], RawImage]) -> RawImage:
        return _halves(read(), left)[0]

    def frames() -> Iterator[Frame]:
        for frame in packed_frames():
            if frame.image is None:
                yield frame
            elif halves := _halves(frame.image, left):
                in_colour = frame.colour_image and functools.partial(left_half, frame.colour_image)
                yield dataclasses.replace(
                    frame,
                    image=halves[0],
                    right=halves[1],
                    right_calibration=right,
                    colour_image=in_colour,
                )
            else:
                fault = "the image does not hold two of the calibration's size, as the first did"
                yield dataclasses.replace(frame, image=None, fault=fault)

    return dataclasses.replace(recording, frames=frames, sensor="stereo")


def _halves(image: RawImage, left: Calibration) -> list[RawImage]:
    return [RawImage(half.copy(), image.encoding) for half in unpack_pair(image.pixels, left) or ()]
