"""The pixel encodings of `sensor_msgs/Image`, as 8-bit grey or as metres."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from feature_matching_ros.imaging.images import check_size, narrowed, significant_bits
from feature_matching_ros.support.errors import InputError


class Layout(NamedTuple):
    dtype: str
    channels: int
    to_grey: int | None = None  # OpenCV's colour conversion


_COLOURS = {
    "mono": (1, None),
    "rgb": (3, cv2.COLOR_RGB2GRAY),
    "bgr": (3, cv2.COLOR_BGR2GRAY),
    "rgba": (4, cv2.COLOR_RGBA2GRAY),
    "bgra": (4, cv2.COLOR_BGRA2GRAY),
    # ROS names a mosaic by its first row, and OpenCV by its second, from the second column.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2GRAY),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2GRAY),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2GRAY),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2GRAY),
}
LAYOUTS = {
    **{
        f"{name}{bits}": Layout(f"uint{bits}", *colour)
        for name, colour in _COLOURS.items()
        for bits in (8, 16)
    },
    **{
        f"{bits}UC{_COLOURS[name][0]}": Layout(f"uint{bits}", *_COLOURS[name])
        for name in ("mono", "bgr", "bgra")
        for bits in (8, 16)
    },
    **dict.fromkeys(("yuv422", "uyvy"), Layout("uint8", 2, cv2.COLOR_YUV2GRAY_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), Layout("uint8", 2, cv2.COLOR_YUV2GRAY_YUY2)),
    "32FC1": Layout("float32", 1),
}
METRES_PER_UNIT = {"16UC1": 1e-3, "mono16": 1e-3, "32FC1": 1.0}  # REP 118


def encoding_of(pixels: np.ndarray) -> str:
    """The encoding of a picture that OpenCV has decoded."""
    if pixels.dtype == np.float32 and pixels.ndim == 2:
        return "32FC1"
    if pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"the image holds {pixels.dtype} pixels, where a picture has 8 or 16 bits")
    return f"{'mono' if pixels.ndim == 2 else 'bgr'}{8 * pixels.itemsize}"


def checked_layout(image: Any) -> Layout:
    """Refuses an `Image` message whose fields disagree, without touching its pixels."""
    if image.encoding not in LAYOUTS:
        raise InputError(
            f"the encoding {image.encoding!r} is not supported: "
            "use mono, RGB, BGR, Bayer or YUV 4:2:2, and 16UC1 or 32FC1 for depth"
        )
    check_size(image.width, image.height)
    layout = LAYOUTS[image.encoding]
    row_bytes = image.width * layout.channels * np.dtype(layout.dtype).itemsize
    described = f"the {image.width}x{image.height} {image.encoding} image"
    if image.step < row_bytes:
        raise InputError(f"{described} has a step of {image.step} bytes, but needs {row_bytes}")
    if len(image.data) < image.step * image.height:
        raise InputError(
            f"the buffer of {described} is too short: "
            f"{len(image.data)} bytes, where its header says {image.step * image.height}"
        )
    return layout


def pixel_view(image: Any) -> np.ndarray:
    """The pixels of an `Image` message, shaped as `cv_bridge` gives them, and seldom copied."""
    layout = checked_layout(image)
    dtype = np.dtype(layout.dtype).newbyteorder(">" if image.is_bigendian else "<")
    shape = image.height, image.width, layout.channels
    strides = image.step, layout.channels * dtype.itemsize, dtype.itemsize
    pixels = np.ndarray(shape, dtype, image.data, strides=strides).astype(layout.dtype, copy=False)
    return pixels[..., 0] if layout.channels == 1 else pixels


class GreyConverter:
    """Turns one camera's images to 8-bit grey. Share it between the two sides of a pair.

    No message says how many of 16 bits a sensor fills. The most seen so far are remembered, so
    that a dark frame stays dark.
    """

    def __init__(self) -> None:
        self._bits = 8

    def convert(self, pixels: np.ndarray, encoding: str) -> np.ndarray:
        layout = LAYOUTS[encoding]
        if layout.dtype == "float32":
            raise InputError(f"the image is {encoding}, which is depth and no picture")
        if layout.dtype == "uint16":
            colours = pixels[..., :3] if layout.channels == 4 else pixels
            self._bits = max(self._bits, significant_bits(colours))
            pixels = narrowed(pixels, self._bits)
        if layout.to_grey is None:
            return np.ascontiguousarray(pixels)
        try:
            return cv2.cvtColor(pixels, layout.to_grey)
        except cv2.error as error:
            height, width = pixels.shape[:2]
            raise InputError(f"an image of {width}x{height} cannot be {encoding}") from error


def depth_metres(pixels: np.ndarray, encoding: str) -> np.ndarray:
    """Float32 metres. Unknown depth stays 0, NaN or infinite."""
    if encoding not in METRES_PER_UNIT:
        raise InputError(f"depth must be 16UC1 millimetres or 32FC1 metres, not {encoding}")
    metres = np.multiply(pixels, METRES_PER_UNIT[encoding], dtype=np.float32)
    if pixels.dtype == np.uint16:
        metres[pixels == 0xFFFF] = 0  # where sensors saturate
    return metres
