"""The pixel encodings of `sensor_msgs/Image`, and their conversion to 8-bit grey."""

import copy
from typing import Any, NamedTuple

import cv2
import numpy as np

from feature_matching_ros.imaging.images import check_size
from feature_matching_ros.imaging.narrowing import Narrower, Window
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
# Planar YUV starts with a grey image. The bytes of all planes, for each of that image's.
_PLANAR_SIZES = dict.fromkeys(("nv12", "nv21", "i420", "yv12", "yuv420"), 1.5) | {"nv24": 3.0}


def encoding_of(pixels: np.ndarray) -> str:
    """The encoding of an image that OpenCV has decoded."""
    if pixels.dtype == np.float32 and pixels.ndim == 2:
        return "32FC1"
    if pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"the image holds {pixels.dtype} pixels, where an image has 8 or 16 bits")
    return f"{'mono' if pixels.ndim == 2 else 'bgr'}{8 * pixels.itemsize}"


def luma_plane(image: Any) -> Any:
    """An `Image` message in planar YUV as the mono8 message of its first plane. Others as they are.

    Drivers do not agree on whether `height` or `step` counts the colour planes too.
    """
    if (size := _PLANAR_SIZES.get(image.encoding.lower())) is None:
        return image
    plane = copy.copy(image)
    plane.encoding = "mono8"
    if len(image.data) == image.step * image.height:
        if image.step >= size * image.width:
            plane.step = int(image.step / size)
        elif image.height % size == 0:
            plane.height = int(image.height / size)
    return plane


def checked_layout(image: Any) -> Layout:
    """Refuses an `Image` message whose fields disagree, without touching its pixels."""
    if image.encoding not in LAYOUTS:
        raise InputError(
            f"the encoding {image.encoding!r} is not supported: "
            "use mono, RGB, BGR, Bayer, YUV 4:2:2, NV12 or NV21, and 16UC1 or 32FC1 for depth"
        )
    check_size(image.width, image.height)
    layout = LAYOUTS[image.encoding]
    row_bytes = image.width * layout.channels * np.dtype(layout.dtype).itemsize
    if image.step >= row_bytes and len(image.data) >= image.step * image.height:
        return layout
    described = f"the {image.width}x{image.height} {image.encoding} image"
    if image.step < row_bytes:
        raise InputError(f"{described} has a step of {image.step} bytes, but needs {row_bytes}")
    raise InputError(
        f"the buffer of {described} is too short: "
        f"{len(image.data)} bytes, where its header says {image.step * image.height}"
    )


def pixel_view(image: Any) -> np.ndarray:
    """The pixels of an `Image` message, shaped as `cv_bridge` gives them, and seldom copied."""
    layout = checked_layout(image)
    dtype = np.dtype(layout.dtype).newbyteorder(">" if image.is_bigendian else "<")
    shape = image.height, image.width, layout.channels
    strides = image.step, layout.channels * dtype.itemsize, dtype.itemsize
    pixels = np.ndarray(shape, dtype, image.data, strides=strides).astype(layout.dtype, copy=False)
    return pixels[..., 0] if layout.channels == 1 else pixels


class GreyConverter:
    """Converts the images of one camera or pair to 8-bit grey, of shape (height, width)."""

    def __init__(self) -> None:
        self._narrower = Narrower()
        self.window: Window | None = None  # of the last image, if it had 16 bits

    def convert(self, pixels: np.ndarray, encoding: str, side: int = 0) -> np.ndarray:
        """`side` is 1 for the right camera of a pair."""
        layout, self.window = LAYOUTS[encoding], None
        if layout.dtype == "float32":
            raise InputError(f"the image is {encoding}, which is for depth only")
        if layout.dtype == "uint16":
            colours = pixels[..., :3] if layout.channels == 4 else pixels
            self.window = self._narrower.window(colours, side)
            pixels = self.window.apply(pixels)
        if layout.to_grey is None:
            return np.ascontiguousarray(pixels)
        try:
            return cv2.cvtColor(pixels, layout.to_grey)
        except cv2.error as error:
            height, width = pixels.shape[:2]
            raise InputError(f"an image of {width}x{height} cannot be {encoding}") from error
