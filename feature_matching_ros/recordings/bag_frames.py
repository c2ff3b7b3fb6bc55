"""Joins a bag's messages into frames."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.imaging.compressed import decompress
from feature_matching_ros.imaging.encodings import pixel_view
from feature_matching_ros.recordings.bag_cameras import Choice
from feature_matching_ros.recordings.bag_files import Bag
from feature_matching_ros.recordings.recording import (
    MAX_STAMP_NS,
    Frame,
    Message,
    RawImage,
    Request,
)
from feature_matching_ros.support.errors import InputError

MAX_WAITING = 30  # images by which one side's recording may lag the other's


class _Image(NamedTuple):
    stamp_ns: int
    message: Any
    fault: str = ""
    calibration: Calibration | InputError | None = None  # the latest when it was recorded
    other_messages: tuple[Message, ...] = ()


def stamp_ns_of(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


@dataclasses.dataclass
class BagFrames:
    """Each left image is a frame, also one that has no partner or cannot be decoded."""

    bag: Bag
    choice: Choice
    request: Request
    tolerance_ns: float  # between the stamps of a pair

    def __post_init__(self) -> None:
        self._streams = [stream for stream in self.choice[1:] if stream]

    def __call__(self) -> Iterator[Frame]:
        for number, (image, *second) in enumerate(self._exposures()):
            frame = Frame(str(number), image.stamp_ns, messages=image.other_messages)
            try:
                yield self._decoded(frame, image, second[0] if second else None)
            except InputError as error:
                yield dataclasses.replace(frame, fault=str(error))

    def _exposures(self) -> Iterator[tuple[_Image, ...]]:
        waiting = collections.deque[_Image](), collections.deque[_Image](maxlen=MAX_WAITING)
        for side, image in self._images():
            others = waiting[1 - side]
            offsets = [abs(other.stamp_ns - image.stamp_ns) for other in others]
            waiting[side].append(image)
            if offsets and min(offsets) <= self.tolerance_ns:
                places = {side: len(waiting[side]) - 1, 1 - side: offsets.index(min(offsets))}
                yield from ((waiting[0].popleft(),) for _ in range(places[0]))
                for _ in range(places[1]):
                    waiting[1].popleft()
                yield waiting[0].popleft(), waiting[1].popleft()
            elif len(waiting[0]) > (MAX_WAITING if self.choice.second else 0):
                yield (waiting[0].popleft(),)
        yield from ((image,) for image in waiting[0])

    def _images(self) -> Iterator[tuple[int, _Image]]:
        """Each image with its side: 0 for the left one, 1 for the right one or the depth."""
        sides = {stream.topic: side for side, stream in enumerate(self._streams)}
        infos: dict[str, Calibration | InputError | None]
        infos = {stream.info_topic: stream.calibration for stream in self._streams}
        others: list[Message] = []
        stamp_ns = 0
        for message in self.bag.read({*sides, *infos, *self.request.other_topics}):
            if message.topic in infos:
                infos[message.topic] = self._calibration(message)
            elif (side := sides.get(message.topic)) is None:
                name = self.request.other_topics[message.topic]
                others.append(self.bag.as_ros2(message)._replace(topic=name))
            else:
                try:
                    decoded = self.bag.deserialise(message)
                    if not 0 <= stamp_ns_of(decoded) <= MAX_STAMP_NS:
                        raise InputError(f"a stamp on {message.topic} is negative or too large")
                    image = _Image(stamp_ns := stamp_ns_of(decoded), decoded)
                except InputError as error:
                    image = _Image(stamp_ns, None, str(error))
                image = image._replace(calibration=infos[self._streams[side].info_topic])
                if side == 0:
                    image, others = image._replace(other_messages=tuple(others)), []
                yield side, image

    def _calibration(self, message: Message) -> Calibration | InputError:
        try:
            return Calibration.from_camera_info(self.bag.deserialise(message))
        except InputError as error:
            return InputError(f"{message.topic}: {error}")

    def _decoded(self, frame: Frame, image: _Image, second: _Image | None) -> Frame:
        fields = {"image": self._picture(0, image), "calibration": self._calibration_of(0, image)}
        if self.choice.second is not None and second is None:
            raise InputError(
                f"no image on {self.choice.second.topic} is stamped within "
                f"{self.tolerance_ns / 1e6:.1f} ms of it (sync_tolerance_s)"
            )
        if second and self.choice.sensor == "rgbd":
            fields["depth"] = self._picture(1, second)
        elif second:
            fields["right"] = self._picture(1, second)
            fields["right_calibration"] = self._calibration_of(1, second)
        return dataclasses.replace(frame, **fields)  # type: ignore[arg-type]

    def _calibration_of(self, side: int, image: _Image) -> Calibration | None:
        if side < len(self.request.calibrations):
            return self.request.calibrations[side]
        if not isinstance(image.calibration, InputError):
            return image.calibration
        if self._streams[side].calibration is not None:  # otherwise the whole bag lacks one
            raise image.calibration
        return None

    def _picture(self, side: int, image: _Image) -> RawImage:
        if image.fault:
            raise InputError(image.fault)
        try:
            if hasattr(image.message, "format"):
                return RawImage(*decompress(image.message, self.request.colour))
            return RawImage(pixel_view(image.message), image.message.encoding)
        except InputError as error:
            raise InputError(f"{self._streams[side].topic}: {error}") from error
