"""A bag as a recording: its sensors, calibration and mount, found from its first messages."""

import dataclasses
from pathlib import Path

import numpy as np

from feature_matching_ros.geometry.checks.depth_registration import (
    check_depth_frame,
    check_depth_intrinsics,
)
from feature_matching_ros.geometry.frames import CameraMount, FrameTree
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL, inverse
from feature_matching_ros.geometry.rectification import is_named_rectified
from feature_matching_ros.recordings import packed_pairs
from feature_matching_ros.recordings.bags import stereo
from feature_matching_ros.recordings.bags.cameras import Stream, choose_camera
from feature_matching_ros.recordings.bags.fields import stamp_ns_of
from feature_matching_ros.recordings.bags.files import Bag
from feature_matching_ros.recordings.bags.frames import BagFrames
from feature_matching_ros.recordings.bags.sensors import find_sensors
from feature_matching_ros.recordings.bags.streams import image_streams, missing_calibration
from feature_matching_ros.recordings.bags.transforms import first_links
from feature_matching_ros.recordings.bags.truth import has_truth_in_tf, read_truth
from feature_matching_ros.recordings.recording import Recording, Request, pairing_tolerance_s


def open_bag(path: Path, files: list[Path], request: Request) -> Recording:
    bag = Bag(path, files)
    streams = image_streams(bag, request)
    is_one_chosen = "image" in request.topics and "right/image" not in request.topics
    may_be_packed = (len(streams) == 1 or is_one_chosen) and request.sensor != "rgbd"
    pair = (
        (request.calibrations or stereo.packed_calibrations(bag, request)) if may_be_packed else ()
    )
    if len(pair) == 2:
        as_one = dataclasses.replace(request, sensor="mono", calibrations=pair)
        recording = _recording(bag, streams, as_one)
        if packed_pairs.is_packed(recording, pair[0]):
            return (
                recording if request.sensor == "mono" else packed_pairs.unpacked(recording, *pair)
            )
    return _recording(bag, streams, request)


def _recording(bag: Bag, streams: list[Stream], request: Request) -> Recording:
    choice = choose_camera(str(bag.path), streams, request)
    if choice.second and choice.sensor == "rgbd":
        _check_depth(choice.image, choice.second, request)
    frame_id = choice.image.frame_id
    static = first_links(bag, "/tf_static")
    moving = {child: link for child, link in first_links(bag, "/tf").items() if child not in static}
    links = {**moving, **static}
    tree = FrameTree(links)
    names = tree.with_prefix(request.base_frame, frame_id)
    mount = tree.mount(request.base_frame, frame_id)
    joints = tree.between(*names) & moving.keys() if mount.is_known else set()
    is_rectified = is_named_rectified(choice.image.topic)
    request = stereo.with_baseline_from_tf(request, choice, tree, is_rectified)

    sensors = find_sensors(bag, choice.image.topic, request)
    truth_topic = sensors.pop("truth", "/tf" * has_truth_in_tf(links, moving, frame_id))
    others = {sensors.get(name, topic): name for topic, name in request.other_topics.items()}
    request = dataclasses.replace(request, other_topics=others)
    stamps_ns = [stamp_ns_of(message) for message in bag.first_messages(choice.image.topic)]
    tolerance_s = pairing_tolerance_s(stamps_ns, request)
    recording = Recording(
        str(bag.path),
        choice.sensor,
        BagFrames(bag, choice, request, tolerance_s, sensors, joints),
        bag.topics[choice.image.topic].message_count,
        missing_calibration=missing_calibration(bag, choice, request),
        is_rectified=is_rectified
        or stereo.rows_show_rectified(bag, streams, choice.image, request),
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
        recording.imu_calibration = _imu_in_tf(tree, mount, frame_id, recording.imu_frame_id)
    if truth_topic:
        recording.stamped_truth = read_truth(bag, truth_topic, links, frame_id)
    return recording


def _check_depth(image: Stream, depth: Stream, request: Request) -> None:
    check_depth_frame(image.frame_id, depth.frame_id, depth.topic)
    calibration = request.calibrations[0] if request.calibrations else image.calibration
    if calibration and depth.calibration and request.check_calibration:
        check_depth_intrinsics(calibration, depth.calibration, depth.topic)


def _imu_in_tf(
    tree: FrameTree, mount: CameraMount, image_frame: str, imu_frame: str
) -> ImuCalibration | None:
    """Through the base if TF has it, as the camera's pose there shows which axes its frame has."""
    frame, frame_from_camera = mount.frame, mount.base_from_camera
    if not mount.is_known:
        frame = image_frame
        frame_from_camera = BODY_FROM_OPTICAL if tree.is_body_frame(frame) else np.eye(4)
    frame_from_imu = tree.lookup(*tree.with_prefix(frame, imu_frame))
    if frame_from_imu is None or not imu_frame:
        return None
    return ImuCalibration(inverse(frame_from_camera) @ frame_from_imu)
