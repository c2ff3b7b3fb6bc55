"""An image topic of either type, and the `camera_info` beside it."""

import dataclasses
import re
from collections.abc import Callable

import numpy as np
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.calibration_files import read_calibration
from feature_matching_ros.imaging.compressed import decompress
from feature_matching_ros.imaging.encodings import checked_layout
from feature_matching_ros.ros.messages import optional
from feature_matching_ros.ros.messages.cdr import Reader
from feature_matching_ros.ros.messages.topics import message_topic, seconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.inputs import Input, Source
from feature_matching_ros.support.errors import InputError

_TRANSPORT = re.compile(r"/compressed(Depth)?$")
_IMAGE_TYPES = {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}
_CAMERA_INFO = message_topic("camera_info", CameraInfo)


@dataclasses.dataclass(eq=False)
class ImageMessage:
    """The fields of an `Image` or a `CompressedImage`, with the data left where it arrived."""

    header: Header
    data: bytes | memoryview = b""
    format: str | None = None  # only if it is compressed
    height: int = 0
    width: int = 0
    encoding: str = ""
    is_bigendian: int = 0
    step: int = 0
    fault: str = ""  # kept until it is paired, so that its frame is skipped by name


class ImageInput:
    def __init__(
        self,
        node: PerceptionNode,
        name: str,
        on_ready: Callable[[], None],
        when: Callable[[], bool] | None,
    ) -> None:
        self._node = node
        self._read_pixels = next(iter(optional.pixel_readers().values()))
        self.topic = topic = node.resolve_topic_name(name)
        sources = [Source(topic, CompressedImage)]
        if not _TRANSPORT.search(topic):
            transport = "compressedDepth" if name.startswith("depth") else "compressed"
            beside = Source(f"{topic}/{transport}", CompressedImage)
            sources = [Source(topic, Image), *sources, beside]
        self.input = Input(node, sources, on_ready, depth=node.depth, when=when)
        node.inputs.append(self.input)

    def take(self) -> list[ImageMessage]:
        return [self._parsed(message) for message in self.input.take()]

    def pixels(self, image: ImageMessage, colour: bool = False) -> tuple[np.ndarray, str]:
        """The pixels and their encoding."""
        try:
            if image.fault:
                raise InputError(image.fault)
            if image.format is not None:
                return decompress(image, colour)
            return self._read_pixels(image), image.encoding
        except InputError as error:
            raise InputError(f"{self.topic}: {error}") from error

    def _parsed(self, message: bytes) -> ImageMessage:
        reader, image = Reader(message), ImageMessage(Header())
        try:
            header = reader.header()
            if seconds(header) < 0:  # message_filters would raise
                raise InputError("the stamp is negative")
            image.header = header
            if self.input.source.message_type is CompressedImage:
                image.format, image.data = reader.text(), reader.octets()
                return image
            image.height, image.width = reader.numbers("I", 2)
            image.encoding, image.is_bigendian = reader.text(), reader.number("B")
            image.step, image.data = reader.number("I"), reader.octets()
            checked_layout(image)
        except InputError as error:
            image.fault, image.data = str(error), b""
        return image


class CalibrationInput:
    """The latest `camera_info` of an image topic, or a file that overrides it."""

    def __init__(
        self,
        node: PerceptionNode,
        name: str,
        image: ImageInput,
        file: str,
        when: Callable[[], bool] | None,
    ) -> None:
        self.calibration = read_calibration(file) if file else None
        self.fault = ""
        self._content = b""
        self.topic = node.resolve_topic_name(name)
        if self.topic == node.resolve_topic_name(name, only_expand=True):  # not remapped
            self.topic = _TRANSPORT.sub("", image.topic).rpartition("/")[0] + "/camera_info"
        self.input = Input(node, [Source(self.topic, CameraInfo)], depth=1, latched=None, when=when)
        if not file:
            node.inputs.append(self.input)

    def update(self) -> None:
        for message in self.input.take():
            # It is decoded only when more than its stamp has changed.
            if (content := message[12:]) != self._content:
                self._content = content
                try:
                    self.calibration = Calibration.from_camera_info(_CAMERA_INFO.decode(message)[1])
                    self.fault = ""
                except InputError as error:
                    self.calibration, self.fault = None, f"{self.topic}: {error}"


def published_image_topics(node: PerceptionNode) -> str:
    """For the end of a warning."""
    topics = sorted(
        topic
        for topic, types in node.get_topic_names_and_types()
        if _IMAGE_TYPES.intersection(types) and node.count_publishers(topic)
    )
    return f"the image topics are {', '.join(topics)}" if topics else "there are no image topics"
