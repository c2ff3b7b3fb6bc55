"""The vehicle detector's topics."""

from typing import Any

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from feature_matching_ros.ros import optional
from feature_matching_ros.ros.cdr import Reader, Writer
from feature_matching_ros.ros.tables import table_topic
from feature_matching_ros.ros.topics import Topic, message_topic
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles.objects import OBJECT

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


def _encode_heat(header: Header, heat: np.ndarray) -> bytes:
    writer = Writer().header(header).numbers("I", *heat.shape).text("mono8").numbers("B", 0)
    return writer.numbers("I", heat.shape[1]).octets(heat.tobytes()).message()


def _decode_heat(message: bytes) -> tuple[Header, np.ndarray]:
    reader = Reader(message)
    header, (height, width), encoding = reader.header(), reader.numbers("I", 2), reader.text()
    _, step, data = reader.number("B"), reader.number("I"), reader.octets()
    if encoding != "mono8" or step != width or not 0 < len(data) == height * width:
        raise InputError("a heatmap must be a whole mono8 image without padding")
    return header, np.frombuffer(data, np.uint8).reshape(height, width)


OBJECTS = table_topic("objects", OBJECT)
HEATMAP = Topic("heatmap", Image, _encode_heat, _decode_heat)  # the whole image, a quarter as wide
# Takes rows of OBJECT, and gives the message itself.
VEHICLES: Topic[Any] = Topic(
    "vehicles", _DETECTIONS, _encode_detections, message_topic("vehicles", _DETECTIONS).decode
)
