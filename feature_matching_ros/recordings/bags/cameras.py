"""Which of a bag's topics make up a camera."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.checks.depth_registration import is_registered
from feature_matching_ros.geometry.stereo_layout import needs_extrinsics
from feature_matching_ros.imaging.compressed import TRANSPORT
from feature_matching_ros.recordings.recording import Request
from feature_matching_ros.support.errors import InputError

_SECOND_INPUT = {"stereo": "right/image", "rgbd": "depth/image"}


@dataclasses.dataclass(frozen=True)
class Stream:
    """An image topic, and what its first messages show."""

    topic: str
    frame_id: str
    is_depth: bool
    info_topic: str
    calibration: Calibration | None


class Choice(NamedTuple):
    sensor: str
    image: Stream
    second: Stream | None = None

    def options(self) -> str:
        """What a user types to choose this."""
        if self.second is None:
            return f"-r image:={self.image.topic} -p sensor:=mono"
        return f"-r image:={self.image.topic} -r {_SECOND_INPUT[self.sensor]}:={self.second.topic}"


def base_topic(topic: str) -> str:
    """Without image_transport's suffix, and with a leading slash."""
    return "/" + TRANSPORT.sub("", topic).lstrip("/")


def choose_camera(bag: str, streams: Sequence[Stream], request: Request) -> Choice:
    """The only camera that fits the request. Where there are several, the error lists them."""
    named = {
        name: _named(bag, streams, request, name) for name in ("image", *_SECOND_INPUT.values())
    }
    images = [named["image"]] if named["image"] else [s for s in streams if not s.is_depth]
    for sensor, name in _SECOND_INPUT.items():
        if named[name] and request.sensor in (None, sensor):
            found = [
                pair for pair in _pairs(images, streams, request) if pair.second == named[name]
            ]
            others = [Choice(sensor, each, named[name]) for each in images if each != named[name]]
            return _only(bag, found or others, streams, sensor)
    pairs = list(_pairs(images, streams, request))
    seconds = [pair.second for pair in pairs]
    if request.sensor == "mono":
        choices = [Choice("mono", each) for each in images if each not in seconds]
    elif request.sensor:
        choices = [pair for pair in pairs if pair.sensor == request.sensor]
    else:
        used = seconds + [pair.image for pair in pairs]
        choices = pairs + [Choice("mono", each) for each in images if each not in used]
    return _only(bag, choices, streams, request.sensor)


def _only(bag: str, choices: list[Choice], streams: Sequence[Stream], sensor: str | None) -> Choice:
    if not choices:
        topics = ", ".join(stream.topic for stream in streams)
        raise InputError(f"{bag} has no {sensor or 'usable'} camera: its image topics are {topics}")
    if len(choices) > 1:
        lines = "".join(f"\n  {choice.options()}" for choice in choices)
        raise InputError(f"{bag} has several cameras. Choose one with:{lines}")
    return choices[0]


def _named(bag: str, streams: Sequence[Stream], request: Request, name: str) -> Stream | None:
    if name not in request.topics:
        return None
    for stream in streams:
        if base_topic(stream.topic) == base_topic(request.topics[name]):
            return stream
    topics = ", ".join(stream.topic for stream in streams)
    raise InputError(
        f"{bag} has no images on {request.topics[name]}: its image topics are {topics}"
    )


def _pairs(
    images: Sequence[Stream], streams: Sequence[Stream], request: Request
) -> Iterator[Choice]:
    depths = [stream for stream in streams if stream.is_depth]
    rights = [stream for stream in streams if not stream.is_depth]
    for image in images:
        others = [right for right in rights if right != image]
        partners = [right for right in others if _is_named_as_right(image, right, request)]
        if not partners and not any(_is_named_as_right(left, image, request) for left in others):
            partners = [right for right in others if _has_baseline(image, right)]
        for right in partners:
            yield Choice("stereo", image, right)
        aligned = [d for d in depths if _shares_camera(d, image, is_alone=not others)]
        # Depth that fits no image is still offered, so that its refusal can name the fix.
        for depth in aligned or ([] if others else depths):
            yield Choice("rgbd", image, depth)


def _shares_camera(depth: Stream, image: Stream, is_alone: bool) -> bool:
    return is_registered(image.frame_id, depth.frame_id, depth.topic if is_alone else "")


def _is_named_as_right(left: Stream, right: Stream, request: Request) -> bool:
    names = [("left", "right"), ("infra1", "infra2"), ("fisheye1", "fisheye2")]
    if len(request.calibrations) == 2:  # otherwise cam0 and cam1 may not be a stereo pair
        names.append(("0", "1"))
    return any(base_topic(left.topic).replace(*pair) == base_topic(right.topic) for pair in names)


def _has_baseline(left: Stream, right: Stream) -> bool:
    leaves = {base_topic(stream.topic).rpartition("/")[2] for stream in (left, right)}
    if len(leaves) > 1 or left.calibration is None or right.calibration is None:
        return False
    offset = (left.calibration.projection - right.calibration.projection)[:2, 3].sum()
    return bool(offset > 0) and not needs_extrinsics(left.calibration, right.calibration)
