"""The vehicle detector's topics."""

from typing import Any

import numpy as np
from std_msgs.msg import Header

from feature_matching_ros.ros.messages import optional
from feature_matching_ros.ros.messages.debug_images import image_topic
from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.ros.messages.topics import Topic, message_topic
from feature_matching_ros.vehicles.objects import OBJECT, OBJECT_DEFAULTS

CLASS_ID = "vehicle"
_DETECTIONS = optional.message_type("vision_msgs", "Detection2DArray")


def _encode_detections(header: Header, objects: np.ndarray) -> Any:
    return _DETECTIONS(header=header, detections=[_detection(header, row) for row in objects])


def _detection(header: Header, row: np.void) -> Any:
    """The header is the image's, so positions, which are in another frame, stay in `objects`."""
    left, top, right, bottom = (float(row[side]) for side in ("left", "top", "right", "bottom"))
    result = optional.message_type("vision_msgs", "ObjectHypothesisWithPose")()
    result.hypothesis.class_id, result.hypothesis.score = CLASS_ID, float(row["score"])
    detection = optional.message_type("vision_msgs", "Detection2D")(
        header=header, results=[result], id=str(row["track_id"])
    )
    box = detection.bbox
    box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
    box.size_x, box.size_y = right - left, bottom - top
    return detection


OBJECTS = table_topic("objects", OBJECT, defaults=OBJECT_DEFAULTS)
HEATMAP = image_topic("heatmap", "mono8")  # the whole image, a quarter as wide
# Takes rows of OBJECT, and gives the message itself.
VEHICLES: Topic[Any] = Topic(
    "vehicles", _DETECTIONS, _encode_detections, message_topic("vehicles", _DETECTIONS).decode
)
