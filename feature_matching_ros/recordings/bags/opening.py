"""A bag as a recording: its sensors, calibration and mount, found from its first messages."""

import contextlib
import dataclasses
from pathlib import Path

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.checks.depth_registration import (
    check_depth_frame,
    check_depth_intrinsics,
)
from feature_matching_ros.geometry.frames import FrameTree
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.geometry.poses import inverse
from feature_matching_ros.geometry.rectification import is_named_rectified
from feature_matching_ros.geometry.stereo_layout import needs_extrinsics, pair_from_tf
from feature_matching_ros.imaging.depth import METRES_PER_UNIT
from feature_matching_ros.recordings.bags.cameras import Choice, Stream, base_topic, choose_camera
from feature_matching_ros.recordings.bags.fields import stamp_ns_of
from feature_matching_ros.recordings.bags.files import Bag
from feature_matching_ros.recordings.bags.frames import BagFrames
from feature_matching_ros.recordings.bags.sensors import find_sensors
from feature_matching_ros.recordings.bags.transforms import first_links
from feature_matching_ros.recordings.bags.truth import has_truth_in_tf, read_truth
from feature_matching_ros.recordings.bags.types import IMAGE_TYPES
from feature_matching_ros.recordings.recording import Recording, Request, pairing_tolerance_s
from feature_matching_ros.support.errors import InputError


def open_bag(path: Path, files: list[Path], request: Request) -> Recording:
    bag = Bag(path, files)
    choice = _camera(bag, request)
    frame_id = choice.image.frame_id
    static = first_links(bag, "/tf_static")
    moving = {child: link for child, link in first_links(bag, "/tf").items() if child not in static}
    links = {**moving, **static}
    tree = FrameTree(links)
    names = tree.with_prefix(request.base_frame, frame_id)
    mount = tree.mount(request.base_frame, frame_id)
    joints = tree.between(*names) & moving.keys() if mount.is_known else set()
    is_rectified = is_named_rectified(choice.image.topic)
    request = _with_baseline_from_tf(request, choice, tree, is_rectified)

    sensors = find_sensors(bag, choice.image.topic, request)
    truth_topic = sensors.pop("truth", "/tf" * has_truth_in_tf(links, moving, frame_id))
    others = {sensors.get(name, topic): name for topic, name in request.other_topics.items()}
    request = dataclasses.replace(request, other_topics=others)
    stamps_ns = [stamp_ns_of(message) for message in bag.first_messages(choice.image.topic)]
    tolerance_s = pairing_tolerance_s(stamps_ns, request)
    recording = Recording(
        str(path),
        choice.sensor,
        BagFrames(bag, choice, request, tolerance_s, sensors, joints),
        bag.topics[choice.image.topic].message_count,
        missing_calibration=_missing_calibration(bag, choice, request),
        is_rectified=is_rectified,
        is_raw=any(each.is_raw for each in request.calibrations),
        frame_id=frame_id,
        transforms=links,
        base_from_camera=mount.base_from_camera if mount.is_known else None,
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
        recording.imu_calibration = _imu_in_tf(tree, frame_id, recording.imu_frame_id, request)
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
        image, depth = (
            (*request.calibrations, choice.image.calibration)[0],
            choice.second.calibration,
        )
        if image and depth and request.check_calibration:
            check_depth_intrinsics(image, depth, choice.second.topic)
    return choice


def _with_baseline_from_tf(
    request: Request, choice: Choice, tree: FrameTree, is_rectified: bool
) -> Request:
    if choice.sensor != "stereo" or choice.second is None:
        return request
    own = choice.image.calibration, choice.second.calibration
    left, right = (*request.calibrations, *own[len(request.calibrations) :])
    if left is None or right is None or not needs_extrinsics(left, right):
        return request
    frames = choice.image.frame_id, choice.second.frame_id
    pair = pair_from_tf(left, right, tree, frames, is_rectified)
    return dataclasses.replace(request, calibrations=pair) if pair else request


def _imu_in_tf(
    tree: FrameTree, image_frame: str, imu_frame: str, request: Request
) -> ImuCalibration | None:
    """Through the base if TF has it: only there does the camera's pose show its axes."""
    for frame in (request.base_frame, imu_frame):
        mount = tree.mount(frame, image_frame)
        frame_from_imu = tree.lookup(*tree.with_prefix(mount.frame, imu_frame))
        if mount.is_known and frame_from_imu is not None:
            return ImuCalibration(inverse(mount.base_from_camera) @ frame_from_imu)
    return None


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
    for name in ("image", "right/image", "depth/image"):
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
