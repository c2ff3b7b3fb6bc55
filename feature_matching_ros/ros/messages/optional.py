"""What a ROS installation has and the standalone wheels lack. This is the only fallback."""

import functools
import importlib
import importlib.util
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.duration import Duration

from feature_matching_ros.imaging.encodings import checked_layout, pixel_view
from feature_matching_ros.imaging.pairing import NearestStamps
from feature_matching_ros.support.errors import InputError

OnPair = Callable[[Any, Any], None]
_OPENCV_TYPES = {"uint8": "8UC1", "uint16": "16UC1", "float32": "32FC1"}


def is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def message_type(package: str, name: str) -> Any:
    """A message class, or None where its package is not installed."""
    if not is_installed(package):
        return None
    return getattr(importlib.import_module(f"{package}.msg"), name)


def pixel_readers() -> dict[str, Callable[[Any], np.ndarray]]:
    """The ways from an `Image` to its pixels that can be imported, the preferred one first."""
    if not is_installed("cv_bridge"):
        return {"stand-in": pixel_view}
    return {"cv_bridge": functools.partial(_bridged_pixels, _bridge()), "stand-in": pixel_view}


def synchronisers() -> dict[str, Any]:
    """The synchronisers that can be imported, the preferred one first."""
    if not is_installed("message_filters"):
        return {"stand-in": NearestStamps}
    return {"message_filters": _MessageFilters, "stand-in": NearestStamps}


def _bridge() -> Any:
    try:
        bridge = importlib.import_module("cv_bridge").CvBridge()
        bridge.encoding_to_dtype_with_channels("8UC1")  # loads its compiled half
    except (ImportError, AttributeError, SystemError, TypeError) as error:
        raise InputError(
            f"cv_bridge cannot be loaded ({error}) beside NumPy {np.__version__}. If pip has "
            "replaced the distribution's NumPy or OpenCV, undo that: pip install 'numpy<2', "
            "and pip uninstall opencv-python opencv-python-headless"
        ) from error
    return bridge


def _bridged_pixels(bridge: Any, image: Any) -> np.ndarray:
    """As whole rows of one channel: releases of cv_bridge lack encodings, or ignore `step`."""
    layout = checked_layout(image)
    row_length, spare_bytes = divmod(image.step, np.dtype(layout.dtype).itemsize)
    if spare_bytes:
        return pixel_view(image)
    plain = types.SimpleNamespace(
        encoding=_OPENCV_TYPES[layout.dtype],
        width=row_length,
        **{name: getattr(image, name) for name in ("height", "step", "is_bigendian", "data")},
    )
    rows: np.ndarray = bridge.imgmsg_to_cv2(plain)[:, : image.width * layout.channels]
    pixels = rows.astype(layout.dtype, copy=False)
    return pixels if layout.channels == 1 else pixels.reshape(image.height, image.width, -1)


class _MessageFilters:
    def __init__(self, on_pair: OnPair, queue_size: int) -> None:
        import message_filters

        self._sides = [message_filters.SimpleFilter(), message_filters.SimpleFilter()]
        self._pairs = message_filters.ApproximateTimeSynchronizer(self._sides, queue_size, 0.0)
        self._pairs.registerCallback(on_pair)

    def allow(self, tolerance_s: float) -> None:
        self._pairs.slop = Duration(seconds=tolerance_s)

    def add(self, side: int, message: Any) -> None:
        self._sides[side].signalMessage(message)
