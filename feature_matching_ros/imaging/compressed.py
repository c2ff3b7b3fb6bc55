"""The formats of `sensor_msgs/CompressedImage`, as image_transport's plugins write them."""

import struct
from typing import Any

import cv2
import numpy as np

from feature_matching_ros.imaging.images import decode_image
from feature_matching_ros.support.errors import InputError

# compressed_depth_image_transport's ConfigHeader: a format, and two terms of inverse depth.
_DEPTH_HEADER = struct.Struct("<iff")
_ENCODINGS = {"uint8": "mono8", "uint16": "mono16", "float32": "32FC1"}


def decompress(image: Any) -> tuple[np.ndarray, str]:
    """The one-channel pixels of a `CompressedImage` message, and their encoding."""
    data = bytes(image.data)
    original, _, method = image.format.partition(";")
    if "compressedDepth" in image.format:
        return _decompress_depth(data, original, method)
    pixels = decode_image(data, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    encoding = _ENCODINGS.get(pixels.dtype.name)
    if encoding is None:
        raise InputError(f"the compressed image holds {pixels.dtype} pixels")
    mosaic = original[: len("bayer_rggb")]
    is_mosaic = mosaic in ("bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg")
    if is_mosaic and "bgr" not in method and "rgb" not in method:
        encoding = encoding.replace("mono", mosaic)
    return pixels, encoding


def _decompress_depth(data: bytes, original: str, method: str) -> tuple[np.ndarray, str]:
    if "rvl" in method:
        raise InputError(
            "compressedDepth as RVL is not supported: set the publisher's format to png"
        )
    pixels = decode_image(data[_DEPTH_HEADER.size :], cv2.IMREAD_ANYDEPTH)
    if pixels.dtype != np.uint16:
        raise InputError(f"compressedDepth must hold 16-bit pixels, not {pixels.dtype}")
    if original != "32FC1":
        return pixels, "16UC1"
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        metres = np.float32(scale) / (pixels.astype(np.float32) - np.float32(offset))
    metres[pixels == 0] = np.nan
    return metres, "32FC1"
