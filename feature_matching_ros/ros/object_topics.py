"""The vehicle detector's topics."""

from typing import Any, NamedTuple

import numpy as np
from std_msgs.msg import Header

from feature_matching_ros.ros.messages import optional
from feature_matching_ros.ros.messages.debug_images import image_topic
from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.ros.messages.topics import Topic, message_topic
from feature_matching_ros.vehicles.objects import CLASS_NAMES, OBJECT, OBJECT_DEFAULTS

CLASS_ID = "vehicle"
_HEIGHT_VARIANCE = 0.5**2  # the road is not quite level
_UNKNOWN_ANGLE_VARIANCE = np.pi**2
_DETECTIONS = optional.message_type("vision_msgs", "Detection2DArray")


class VehiclesInImage(NamedTuple):
    objects: np.ndarray  # rows of OBJECT
    optical_from_base: np.ndarray  # 4x4: the image's frame, from that of the positions


def _encode_detections(header: Header, vehicles: VehiclesInImage) -> Any:
    detections = [_detection(header, row, vehicles.optical_from_base) for row in vehicles.objects]
    return _DETECTIONS(header=header, detections=detections)


def _detection(header: Header, row: np.void, optical_from_base: np.ndarray) -> Any:
    results = [
        _hypothesis(name, row, optical_from_base)
        for name in (CLASS_ID, CLASS_NAMES[row["class_id"]])
    ]
    detection = optional.message_type("vision_msgs", "Detection2D")(
        header=header, results=results, id=str(row["track_id"])
    )
    left, top, right, bottom = (float(row[side]) for side in ("left", "top", "right", "bottom"))
    box = detection.bbox
    box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
    box.size_x, box.size_y = right - left, bottom - top
    return detection


def _hypothesis(name: str, row: np.void, optical_from_base: np.ndarray) -> Any:
    """The pose is in the header's frame. An unknown one is zero, with a covariance of -1."""
    result = optional.message_type("vision_msgs", "ObjectHypothesisWithPose")()
    result.hypothesis.class_id, result.hypothesis.score = name, float(row["score"])
    if np.isnan(row["x"]):
        result.pose.covariance[0] = -1.0
        return result
    position, rotation = result.pose.pose.position, optical_from_base[:3, :3]
    centre = optical_from_base[:3] @ (row["x"], row["y"], row["z"], 1.0)
    position.x, position.y, position.z = centre.tolist()
    xx, xy, yy = row["covariance_xx"], row["covariance_xy"], row["covariance_yy"]
    covariance = np.eye(6) * _UNKNOWN_ANGLE_VARIANCE
    covariance[:3, :3] = (
        rotation @ [[xx, xy, 0], [xy, yy, 0], [0, 0, _HEIGHT_VARIANCE]] @ rotation.T
    )
    result.pose.covariance = covariance.ravel()
    return result


OBJECTS = table_topic("objects", OBJECT, defaults=OBJECT_DEFAULTS)
HEATMAP = image_topic("heatmap", "mono8")  # the whole image, a quarter as wide
# Takes `VehiclesInImage`, and gives the message itself.
VEHICLES: Topic[Any] = Topic(
    "vehicles", _DETECTIONS, _encode_detections, message_topic("vehicles", _DETECTIONS).decode
)
