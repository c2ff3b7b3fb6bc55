"""Joins a bag's messages into frames."""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.wheels import WheelVelocities
from feature_matching_ros.imaging.compressed import decompress
from feature_matching_ros.imaging.encodings import luma_plane, pixel_view
from feature_matching_ros.imaging.video import Decoded, VideoDecoder, codec_of
from feature_matching_ros.recordings.bags.cameras import Choice
from feature_matching_ros.recordings.bags.fields import stamp_ns_of
from feature_matching_ros.recordings.bags.files import Bag
from feature_matching_ros.recordings.bags.motion import imu_samples, wheel_samples
from feature_matching_ros.recordings.bags.transforms import Joints
from feature_matching_ros.recordings.exposures import exposures, no_partner
from feature_matching_ros.recordings.recording import (
    MAX_STAMP_NS,
    Frame,
    Message,
    RawImage,
    Request,
)
from feature_matching_ros.support.errors import InputError


@dataclasses.dataclass(eq=False)
class _Image:
    stamp_ns: int
    message: Any
    fault: str = ""
    calibration: Calibration | InputError | None = None  # the latest when it was recorded
    decoded: Decoded | None = None  # a video's frame
    others: tuple[Message, ...] = ()  # the other topics' messages since the left image before


@dataclasses.dataclass
class BagFrames:
    """Each left image is a frame, also one that has no partner or cannot be decoded."""

    bag: Bag
    choice: Choice
    request: Request
    tolerance_s: float  # between the stamps of a pair
    sensors: Mapping[str, str]  # the topics of `imu` and `wheel_odometry`
    joints: Collection[str]  # the moving frames between the base and the camera

    def __post_init__(self) -> None:
        self._streams = [stream for stream in self.choice[1:] if stream]

    def __call__(self) -> Iterator[Frame]:
        wheels, joints = WheelVelocities(), Joints(self.bag, self.joints)
        for number, (image, second) in enumerate(self._exposures()):
            frame = Frame(
                str(number),
                image.stamp_ns,
                messages=self._passed_on(image.others),
                imu=imu_samples(self._of_sensor("imu", image.others)),
                wheels=wheel_samples(self._of_sensor("wheel_odometry", image.others), wheels),
                transforms=joints.at(image.stamp_ns),
            )
            try:
                yield self._decoded(frame, image, second)
            except InputError as error:
                yield dataclasses.replace(frame, fault=str(error))

    def _exposures(self) -> Iterator[tuple[_Image, _Image | None]]:
        others: list[Message] = []

        def with_others(side: int, image: _Image) -> tuple[int, _Image]:
            if side == 0:
                image.others = tuple(others)
                others.clear()
            return side, image

        decoded = _with_videos_decoded(self._images(others), self.request.colour)
        images = itertools.starmap(with_others, decoded)
        if self.choice.second is None:
            return ((image, None) for _, image in images)
        return exposures(images, self.tolerance_s)

    def _images(self, others: list[Message]) -> Iterator[tuple[int, _Image]]:
        """Each image with its side: 0 for the left one, 1 for the right one or the depth.

        The other topics' messages are appended to `others`.
        """
        sides = {stream.topic: side for side, stream in enumerate(self._streams)}
        infos: dict[str, Calibration | InputError | None]
        infos = {stream.info_topic: stream.calibration for stream in self._streams}
        stamp_ns = 0
        topics = {*sides, *infos, *self.request.other_topics, *self.sensors.values()}
        for message in self.bag.read(topics):
            if message.topic in infos:
                infos[message.topic] = self._calibration(message)
            elif (side := sides.get(message.topic)) is None:
                others.append(message)
            else:
                image = self._image(message, stamp_ns)
                image.calibration, stamp_ns = infos[self._streams[side].info_topic], image.stamp_ns
                yield side, image

    def _image(self, message: Message, last_stamp_ns: int) -> _Image:
        try:
            fields = self.bag.deserialise(message)
            if not 0 <= stamp_ns_of(fields) <= MAX_STAMP_NS:
                raise InputError(f"a stamp on {message.topic} is negative or too large")
        except InputError as error:
            return _Image(last_stamp_ns, None, str(error))
        return _Image(stamp_ns_of(fields), fields)

    def _passed_on(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        names = self.request.other_topics
        return tuple(
            self.bag.as_ros2(message)._replace(topic=names[message.topic])
            for message in messages
            if message.topic in names
        )

    def _of_sensor(self, name: str, messages: tuple[Message, ...]) -> list[Any]:
        topic = self.sensors.get(name)
        return list(self.bag.readable(each for each in messages if each.topic == topic))

    def _calibration(self, message: Message) -> Calibration | InputError:
        try:
            return Calibration.from_camera_info(self.bag.deserialise(message))
        except InputError as error:
            return InputError(f"{message.topic}: {error}")

    def _decoded(self, frame: Frame, image: _Image, second: _Image | None) -> Frame:
        colour = self.request.colour
        fields: dict[str, Any] = {
            "image": self._pixels(0, image, colour),
            "calibration": self._calibration_of(0, image),
            "colour_image": functools.partial(self._pixels, 0, image, colour=True),
        }
        if self.choice.second is not None and second is None:
            raise InputError(no_partner(self.choice.second.topic, self.tolerance_s))
        if second and self.choice.sensor == "rgbd":
            fields["depth"] = self._pixels(1, second, colour)
        elif second:
            fields["right"] = self._pixels(1, second, colour)
            fields["right_calibration"] = self._calibration_of(1, second)
        return dataclasses.replace(frame, **fields)

    def _calibration_of(self, side: int, image: _Image) -> Calibration | None:
        if side < len(self.request.calibrations):
            return self.request.calibrations[side]
        if not isinstance(image.calibration, InputError):
            return image.calibration
        if self._streams[side].calibration is not None:  # otherwise the whole bag lacks one
            raise image.calibration
        return None

    def _pixels(self, side: int, image: _Image, colour: bool) -> RawImage:
        if image.fault:
            raise InputError(image.fault)
        try:
            if image.decoded:
                if image.decoded.pixels is None:
                    raise InputError(image.decoded.fault)
                if colour and image.decoded.colour:
                    return RawImage(image.decoded.colour(), "bgr8")
                return RawImage(image.decoded.pixels, image.decoded.encoding)
            if hasattr(image.message, "format"):
                return RawImage(*decompress(image.message, colour))
            message = luma_plane(image.message)
            return RawImage(pixel_view(message), message.encoding)
        except InputError as error:
            raise InputError(f"{self._streams[side].topic}: {error}") from error


def _with_videos_decoded(
    images: Iterator[tuple[int, _Image]], colour: bool
) -> Iterator[tuple[int, _Image]]:
    """Each frame of a video depends on those before, so all are decoded, also unpaired ones."""
    decoders: dict[int, VideoDecoder[_Image]] = {}

    def filled(side: int, ready: list[tuple[_Image, Decoded]]) -> Iterator[tuple[int, _Image]]:
        return ((side, dataclasses.replace(image, decoded=frame)) for image, frame in ready)

    for side, image in images:
        if codec := codec_of(getattr(image.message, "format", "")):
            decoders[side] = decoders.get(side) or VideoDecoder(codec, colour)
            yield from filled(side, decoders[side].decode(bytes(image.message.data), image))
        else:
            yield side, image
    for side, decoder in decoders.items():
        yield from filled(side, decoder.flush())
