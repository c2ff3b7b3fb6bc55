"""The formats of `sensor_msgs/CompressedImage`, as image_transport's plugins write them."""

import re
import struct
from typing import Any

import cv2
import numpy as np

from feature_matching_ros.imaging.encodings import encoding_of
from feature_matching_ros.imaging.images import as_stored, decode_image
from feature_matching_ros.support.errors import InputError

# compressed_depth_image_transport's ConfigHeader: a format, and two terms of inverse depth.
_DEPTH_HEADER = struct.Struct("<iff")
# What image_transport's plugins append to an image topic's name.
TRANSPORT = re.compile(
    r"/compressed(Depth)?$|(?:(?<=image|color)|(?<=_raw|rect|mono))/(h26[45]|ffmpeg|foxglove)$"
)
_MOSAICS = ("bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg")


def decompress(image: Any, colour: bool = False) -> tuple[np.ndarray, str]:
    """The pixels of a `CompressedImage` message, and their encoding. Grey is quicker to decode."""
    data = bytes(image.data)
    original, _, method = image.format.partition(";")
    if "compressedDepth" in image.format:
        return _decompress_depth(data, original, method)
    pixels = decode_image(data, as_stored(colour) | cv2.IMREAD_IGNORE_ORIENTATION)
    encoding = encoding_of(pixels)
    mosaic = original.rstrip("0123456789")
    # A method that names a target encoding has demosaiced the image already.
    if mosaic in _MOSAICS and not re.search("bgr|rgb|mono", method.replace(mosaic, "")):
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
