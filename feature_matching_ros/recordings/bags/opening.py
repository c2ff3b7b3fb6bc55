"""A bag as a recording: its sensors, calibration and mount, found from its first messages."""

import contextlib
import dataclasses
from pathlib import Path

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.depth_registration import check_depth_frame
from feature_matching_ros.geometry.rectification import is_named_rectified
from feature_matching_ros.imaging.encodings import METRES_PER_UNIT
from feature_matching_ros.recordings.bag_files import Bag
from feature_matching_ros.recordings.bags.cameras import Choice, Stream, base_topic, choose_camera
from feature_matching_ros.recordings.bags.fields import stamp_ns_of
from feature_matching_ros.recordings.bags.frames import BagFrames
from feature_matching_ros.recordings.bags.sensors import find_sensors
from feature_matching_ros.recordings.bags.transforms import ancestry, first_links
from feature_matching_ros.recordings.bags.truth import has_truth_in_tf, read_truth
from feature_matching_ros.recordings.recording import Recording, Request, pairing_tolerance_s
from feature_matching_ros.support.errors import InputError

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")


def open_bag(path: Path, files: list[Path], request: Request) -> Recording:
    bag = Bag(path, files)
    choice = _camera(bag, request)
    frame_id = choice.image.frame_id
    static = first_links(bag, "/tf_static")
    moving = {child: link for child, link in first_links(bag, "/tf").items() if child not in static}
    links = {**moving, **static}
    above_camera, above_base = ancestry(links, frame_id), ancestry(links, request.base_frame)
    between = {*above_camera} ^ {*above_base} if above_camera[-1] == above_base[-1] else set()

    sensors = find_sensors(bag, choice.image.topic, request)
    truth_topic = sensors.pop("truth", "/tf" * has_truth_in_tf(links, moving, frame_id))
    others = {sensors.get(name, topic): name for topic, name in request.other_topics.items()}
    request = dataclasses.replace(request, other_topics=others)
    stamps_ns = [stamp_ns_of(message) for message in bag.first_messages(choice.image.topic)]
    tolerance_s = pairing_tolerance_s(stamps_ns, request)
    recording = Recording(
        str(path),
        choice.sensor,
        BagFrames(bag, choice, request, tolerance_s, sensors, between & moving.keys()),
        bag.topics[choice.image.topic].message_count,
        missing_calibration=_missing_calibration(bag, choice, request),
        is_rectified=is_named_rectified(choice.image.topic),
        frame_id=frame_id,
        transforms=links,
        other_topics={
            name: bag.topics[topic].type_name
            for topic, name in others.items()
            if topic in bag.topics
        },
        sources=sensors,
        warnings=bag.warnings,
    )
    if sample := next(bag.first_messages(sensors.get("imu", "")), None):
        recording.imu_frame_id = sample.header.frame_id
    if truth_topic:
        recording.stamped_truth = read_truth(bag, truth_topic, links, frame_id)
    return recording


def _camera(bag: Bag, request: Request) -> Choice:
    streams = [_stream(bag, topic, request) for topic in _image_topics(bag)]
    if not streams:
        raise InputError(f"{bag.path} has no camera: none of {', '.join(bag.topics)} holds images")
    choice = choose_camera(str(bag.path), streams, request)
    if choice.second and choice.sensor == "rgbd":
        check_depth_frame(choice.image.frame_id, choice.second.frame_id, choice.second.topic)
    return choice


def _image_topics(bag: Bag) -> list[str]:
    """Of one image's transports, the fullest, and then the raw one."""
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
    for info in bag.first_messages(topic):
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
