"""A bag as a recording: its camera, calibration and mount, found from its first messages."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.depth_registration import check_depth_frame
from feature_matching_ros.geometry.poses import pose_from, rotation_from_quaternion
from feature_matching_ros.geometry.rectification import is_named_rectified
from feature_matching_ros.imaging.encodings import METRES_PER_UNIT
from feature_matching_ros.recordings.bag_cameras import Choice, Stream, base_topic, choose_camera
from feature_matching_ros.recordings.bag_files import Bag
from feature_matching_ros.recordings.bag_frames import BagFrames, stamp_ns_of
from feature_matching_ros.recordings.recording import Recording, Request, pairing_tolerance_ns
from feature_matching_ros.support.errors import InputError

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
SAMPLED_MESSAGES = 5
SAMPLED_TRANSFORMS = 200  # some drivers repeat their fixed frames on /tf


def open_bag(path: Path, files: list[Path], request: Request) -> Recording:
    bag = Bag(path, files)
    streams = [_stream(bag, topic, request) for topic in _image_topics(bag)]
    if not streams:
        raise InputError(f"{path} has no camera: none of {', '.join(bag.topics)} holds images")
    choice = choose_camera(str(path), streams, request)
    if choice.second and choice.sensor == "rgbd":
        check_depth_frame(choice.image.frame_id, choice.second.frame_id, choice.second.topic)
    stamps_ns = [stamp_ns_of(message) for message in _first(bag, choice.image.topic)]
    return Recording(
        str(path),
        choice.sensor,
        BagFrames(bag, choice, request, pairing_tolerance_ns(stamps_ns, request)),
        bag.topics[choice.image.topic].message_count,
        missing_calibration=_missing_calibration(bag, choice, request),
        is_rectified=is_named_rectified(choice.image.topic),
        frame_id=choice.image.frame_id,
        transforms=_transforms(bag),
        other_topics={
            name: bag.topics[topic].type_name
            for topic, name in request.other_topics.items()
            if topic in bag.topics
        },
        warnings=bag.warnings,
    )


def _first(bag: Bag, topic: str, count: int = SAMPLED_MESSAGES) -> Iterator[Any]:
    """Those of a topic's first messages that can be read."""
    if topic in bag.topics:
        count = min(count, bag.topics[topic].message_count)
        for message in itertools.islice(bag.read([topic]), count):
            with contextlib.suppress(InputError):
                yield bag.deserialise(message)


def _image_topics(bag: Bag) -> list[str]:
    """Of one image's transports, the fullest, and then the raw one."""
    topics = [name for name, topic in bag.topics.items() if topic.type_name in IMAGE_TYPES]
    topics.sort(key=lambda name: (bag.topics[name].message_count, -len(name)))
    best = {base_topic(name): name for name in topics}
    return sorted(name for base, name in best.items() if not base.endswith("/debug_image"))


def _stream(bag: Bag, topic: str, request: Request) -> Stream:
    first = next(_first(bag, topic), None)
    described = getattr(first, "encoding", None) or getattr(first, "format", "")
    # Infrared and thermal cameras give 16 bits too. An OAK-D calls its depth `stereo`.
    is_named_depth = "depth" in topic.lower() or base_topic(topic).endswith("/stereo/image_raw")
    encoding = described.partition(";")[0]
    is_depth = (
        "compressedDepth" in described
        or encoding == "32FC1"
        or (is_named_depth and encoding in (*METRES_PER_UNIT, "png"))
    )
    info_topic = base_topic(topic).rpartition("/")[0] + "/camera_info"
    for name in ("image", "right/image"):
        if base_topic(request.topics.get(name, "")) == base_topic(topic):
            info_topic = request.topics.get(name.replace("image", "camera_info"), info_topic)
    info_topic = next(
        (n for n in bag.topics if base_topic(n) == base_topic(info_topic)), info_topic
    )
    calibration = None
    with contextlib.suppress(InputError):
        calibration = _first_calibration(bag, info_topic)
    return Stream(topic, first.header.frame_id if first else "", is_depth, info_topic, calibration)


def _first_calibration(bag: Bag, topic: str) -> Calibration:
    cause = f"{bag.path} has no camera_info on {topic}"
    for info in _first(bag, topic):
        try:
            return Calibration.from_camera_info(info)
        except InputError as error:
            cause = f"{topic} of {bag.path}: {error}"
    raise InputError(cause)


def _missing_calibration(bag: Bag, choice: Choice, request: Request) -> str:
    cameras = [choice.image, choice.second] if choice.sensor == "stereo" else [choice.image]
    try:
        for stream in cameras[len(request.calibrations) :]:
            if stream and stream.calibration is None:
                _first_calibration(bag, stream.info_topic)
    except InputError as error:
        return str(error)
    return ""


def _transforms(bag: Bag) -> dict[str, tuple[str, np.ndarray]]:
    transforms = {}
    for message in (
        *_first(bag, "/tf", SAMPLED_TRANSFORMS),
        *_first(bag, "/tf_static", SAMPLED_TRANSFORMS),
    ):
        for each in message.transforms:
            move, turn = each.transform.translation, each.transform.rotation
            with contextlib.suppress(InputError):
                rotation = rotation_from_quaternion(turn.x, turn.y, turn.z, turn.w)
                pose = pose_from(rotation, (move.x, move.y, move.z))
                transforms[each.child_frame_id] = each.header.frame_id, pose
    return transforms
