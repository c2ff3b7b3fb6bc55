"""The object matcher's topics."""

import dataclasses
import zlib
from typing import Any

import numpy as np

from feature_matching_ros.correspondence.answers import CORRESPONDENCE
from feature_matching_ros.correspondence.sightings import Sighting
from feature_matching_ros.correspondence.view import MAX_OBJECTS, check_count
from feature_matching_ros.ros.messages import optional
from feature_matching_ros.ros.messages.pose_topics import pose_topic
from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.ros.messages.topics import message_topic, seconds
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles.objects import OBJECT, OBJECT_DEFAULTS

PEER_OBJECTS = table_topic("peer/objects", OBJECT, max_rows=MAX_OBJECTS, defaults=OBJECT_DEFAULTS)
CORRESPONDENCES = table_topic("correspondences", CORRESPONDENCE)
UNSEEN_OBJECTS = table_topic("unseen_objects", OBJECT, defaults=OBJECT_DEFAULTS)
PEER_POSE = pose_topic("peer_pose")
DETECTIONS = message_topic("detections", optional.message_type("vision_msgs", "Detection3DArray"))
PEER_DETECTIONS = dataclasses.replace(DETECTIONS, name="peer/detections")


def sighting_of_detections(message: Any, default_sigma_m: float) -> Sighting:
    """From a `Detection3DArray`. Unless every detection has its own id, ids are list indices."""
    if "optical" in message.header.frame_id:
        frame = message.header.frame_id
        raise InputError(f"detections must be in a frame with z up, and {frame} is a camera's")
    detections = message.detections
    check_count(len(detections))
    ids = [_track_id(detection.id) for detection in detections if detection.id]
    is_tracked = len(set(ids)) == len(detections)
    rows, sizes_m = np.zeros(len(detections), OBJECT), np.zeros((len(detections), 3))
    rows["track_id"] = ids if is_tracked else range(len(rows))
    rows["velocity_x"] = rows["velocity_y"] = rows["time_to_collision"] = np.nan
    with np.errstate(over="ignore"):  # what float32 cannot hold is refused below
        for row, size_m, detection in zip(rows, sizes_m, detections, strict=True):
            centre, size = detection.bbox.center.position, detection.bbox.size
            row["x"], row["y"], row["z"] = centre.x, centre.y, centre.z - size.z / 2
            size_m[:] = max(size.x, size.y), min(size.x, size.y), size.z
            _fill_from_best_result(row, detection.results, default_sigma_m)
    return Sighting.of(seconds(message.header), rows, sizes_m, is_tracked)


def _track_id(text: str) -> int:
    if text.isdecimal() and len(text) <= 10 and int(text) < 2**32:
        return int(text)
    return zlib.crc32(text.encode())


def _fill_from_best_result(row: np.void, results: list[Any], default_sigma_m: float) -> None:
    xx, xy, yy, row["score"] = 0.0, 0.0, 0.0, 1.0
    if results:
        best = max(results, key=lambda result: result.hypothesis.score)
        xx, xy, yy = best.pose.covariance[[0, 1, 7]]
        row["score"] = best.hypothesis.score
    if xx == yy == 0 or xx == -1:  # the two ways to say "unknown"
        xx, xy, yy = default_sigma_m**2, 0.0, default_sigma_m**2
    row["covariance_xx"], row["covariance_xy"], row["covariance_yy"] = xx, xy, yy
