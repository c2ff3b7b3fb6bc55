"""An image topic: raw, compressed, or a video stream."""

import dataclasses
from collections.abc import Callable

import numpy as np
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from feature_matching_ros.imaging.compressed import TRANSPORT, decompress
from feature_matching_ros.imaging.encodings import checked_layout, luma_plane
from feature_matching_ros.imaging.video import Decoded, VideoDecoder, codec_of
from feature_matching_ros.ros.messages import optional
from feature_matching_ros.ros.messages.cdr import Reader
from feature_matching_ros.ros.messages.topics import nanoseconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.inputs import Input, Source
from feature_matching_ros.support.errors import InputError

_IMAGE_TYPES = {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}
_NO_HEADER = Header()  # of a message that cannot be read; making one is slow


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
    serialised: bytes = b""
    decoded: np.ndarray | None = None  # a video's frame, which cannot be decoded later

    @property
    def stamp_ns(self) -> int:
        return nanoseconds(self.header)


class ImageInput:
    def __init__(
        self,
        node: PerceptionNode,
        name: str,
        on_ready: Callable[[], None] | None,
        when: Callable[[], bool] | None,
        depth: int,
        colour: bool = False,
    ) -> None:
        self._node, self._colour = node, colour
        self._read_pixels = next(iter(optional.pixel_readers().values()))
        self._video: VideoDecoder[ImageMessage] | None = None
        self.lost = 0  # the number of lost messages, until the owner resets it
        sources = [Source.named(node, name, CompressedImage)]
        self.topic = topic = sources[0].topic
        if not TRANSPORT.search(topic):
            transport = "compressedDepth" if name.startswith("depth") else "compressed"
            beside = Source.named(node, f"{topic}/{transport}", CompressedImage)
            sources = [Source.named(node, name, Image), *sources, beside]
        self.input = Input(node, sources, on_ready, depth=depth, when=when)
        node.inputs.append(self.input)

    def take(self) -> list[ImageMessage]:
        images, messages = [], self.input.take()
        if lost := self.input.take_overrun():
            self.lost += lost
            if self._video:
                self._video.note_loss()
        for image in map(self._parsed, messages):
            codec = image.format and codec_of(image.format)
            images += self._decoded_video(image, codec) if codec else [image]
        return images

    def pixels(self, image: ImageMessage) -> tuple[np.ndarray, str]:
        """The pixels and their encoding. Other nodes may share them: do not write to them."""
        try:
            if image.fault:
                raise InputError(image.fault)
            if image.decoded is not None:
                return image.decoded, image.encoding
            if image.format is None:
                return self._read_pixels(image), image.encoding
            key = "decompress", self._colour
            return self._node.once(key, image.serialised, lambda: decompress(image, self._colour))
        except InputError as error:
            raise InputError(f"{self.topic}: {error}") from error

    def _parsed(self, message: bytes) -> ImageMessage:
        reader, image = Reader(message), ImageMessage(_NO_HEADER, serialised=message)
        try:
            header = reader.header()
            if nanoseconds(header) < 0:  # message_filters would raise
                raise InputError("the stamp is negative")
            image.header = header
            if self.input.source.message_type is CompressedImage:
                image.format, image.data = reader.text(), reader.octets()
                return image
            image.height, image.width = reader.numbers("I", 2)
            image.encoding, image.is_bigendian = reader.text(), reader.number("B")
            image.step, image.data = reader.number("I"), reader.octets()
            checked_layout(image := luma_plane(image))
        except InputError as error:
            image.fault, image.data = str(error), b""
        return image

    def _decoded_video(self, packet: ImageMessage, codec: str) -> list[ImageMessage]:
        """Each frame depends on those before, so even one that will be dropped is decoded."""
        if self._video is None or self._video.codec != codec:
            self._video = VideoDecoder(codec, self._colour)
        return [_filled(*ready) for ready in self._video.decode(bytes(packet.data), packet)]


def _filled(image: ImageMessage, frame: Decoded) -> ImageMessage:
    image.decoded, image.encoding, image.fault, _ = frame
    return image


def published_image_topics(node: PerceptionNode) -> str:
    """For the end of a warning."""
    topics = sorted(
        topic
        for topic, types in node.get_topic_names_and_types()
        if _IMAGE_TYPES.intersection(types) and node.count_publishers(topic)
    )
    return f"the image topics are {', '.join(topics)}" if topics else "there are no image topics"
