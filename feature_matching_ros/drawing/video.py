"""A video file, written whole or not at all."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import written_whole


@contextlib.contextmanager
def video_file(path: str | Path, rate_hz: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that adds a BGR image to an MP4 file. With no image there is no file.

    The first image sets the size, and later ones are scaled to it.
    """
    writer, size = cv2.VideoWriter(), (0, 0)

    def write(image: np.ndarray) -> None:
        nonlocal size
        if not writer.isOpened():
            height, width = image.shape[:2]
            size = width + width % 2, height + height % 2  # the codec halves the colour planes
            partial = files.enter_context(written_whole(path))
            files.callback(writer.release)
            # MPEG-4's time base has 16 bits, which a rate with many digits overflows.
            rate = round(min(max(rate_hz, 1.0), 240.0), 2)
            if not writer.open(str(partial), writer.fourcc(*"mp4v"), rate, size):
                raise InputError(f"{path} cannot be written as an MPEG-4 video")
        writer.write(image if image.shape[1::-1] == size else cv2.resize(image, size))

    with contextlib.ExitStack() as files:
        yield write
