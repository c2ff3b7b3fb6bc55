"""A bag's image topics, and what their first messages show."""

import contextlib

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.imaging.depth import METRES_PER_UNIT
from feature_matching_ros.recordings.bags.cameras import Choice, Stream, base_topic
from feature_matching_ros.recordings.bags.files import Bag
from feature_matching_ros.recordings.bags.types import IMAGE_TYPES
from feature_matching_ros.recordings.recording import Request
from feature_matching_ros.support.errors import InputError


def image_streams(bag: Bag, request: Request) -> list[Stream]:
    streams = [_stream(bag, topic, request) for topic in _image_topics(bag)]
    if not streams:
        raise InputError(f"{bag.path} has no camera: none of {', '.join(bag.topics)} holds images")
    return streams


def _image_topics(bag: Bag) -> list[str]:
    """For each image, the transport with the most messages. In a tie, the raw one."""
    topics = [name for name, topic in bag.topics.items() if topic.type_name in IMAGE_TYPES]
    topics.sort(key=lambda name: (bag.topics[name].message_count, -len(name)))
    best = {base_topic(name): name for name in topics}
    return sorted(name for base, name in best.items() if not base.endswith("/debug_image"))


def _stream(bag: Bag, topic: str, request: Request) -> Stream:
    first = next(bag.first_messages(topic), None)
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
    for name in ("image", "right/image", "depth/image"):
        if base_topic(request.topics.get(name, "")) == base_topic(topic):
            info_topic = request.topics.get(name.replace("image", "camera_info"), info_topic)
    info_topic = next(
        (n for n in bag.topics if base_topic(n) == base_topic(info_topic)), info_topic
    )
    calibration = None
    with contextlib.suppress(InputError):
        calibration = first_calibration(bag, info_topic)
    return Stream(topic, first.header.frame_id if first else "", is_depth, info_topic, calibration)


def first_calibration(bag: Bag, topic: str) -> Calibration:
    cause = f"{bag.path} has no camera_info on {topic}"
    for info in bag.first_messages(topic):
        try:
            return Calibration.from_camera_info(info)
        except InputError as error:
            cause = f"{topic} of {bag.path}: {error}"
    raise InputError(cause)


def missing_calibration(bag: Bag, choice: Choice, request: Request) -> str:
    cameras = [choice.image, choice.second] if choice.sensor == "stereo" else [choice.image]
    try:
        for stream in cameras[len(request.calibrations) :]:
            if stream and stream.calibration is None:
                first_calibration(bag, stream.info_topic)
    except InputError as error:
        return str(error)
    return ""
