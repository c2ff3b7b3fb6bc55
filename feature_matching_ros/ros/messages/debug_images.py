"""Topics of the 8-bit images that our own nodes draw."""

import math

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from feature_matching_ros.ros.messages.cdr import Reader, Writer
from feature_matching_ros.ros.messages.topics import Topic
from feature_matching_ros.support.errors import InputError


def encode_image(header: Header, pixels: np.ndarray, encoding: str) -> bytes:
    """A serialised `Image`."""
    pixels = np.ascontiguousarray(pixels)
    writer = Writer().header(header).numbers("I", *pixels.shape[:2]).text(encoding).numbers("B", 0)
    return writer.numbers("I", pixels[0].nbytes).octets(pixels.data.cast("B")).message()


def image_topic(name: str, encoding: str) -> Topic[np.ndarray]:
    """`encoding` is mono8 or bgr8."""
    channels = {"mono8": (), "bgr8": (3,)}[encoding]

    def decode(message: bytes) -> tuple[Header, np.ndarray]:
        reader = Reader(message)
        header, shape, sent = reader.header(), reader.numbers("I", 2) + channels, reader.text()
        _, _, data = reader.number("B"), reader.number("I"), reader.octets()
        if sent != encoding or not 0 < len(data) == math.prod(shape):
            raise InputError(f"it must be a whole {encoding} image without padding")
        return header, np.frombuffer(data, np.uint8).reshape(shape)

    return Topic(name, Image, lambda header, pixels: encode_image(header, pixels, encoding), decode)
