"""The topics of the mapper, the localizer and the navigation filter."""

import dataclasses

import numpy as np
from geometry_msgs.msg import Vector3Stamped
from std_msgs.msg import Bool, Header, String

from feature_matching_ros.mapping.trajectory import TRAJECTORY
from feature_matching_ros.ros.messages.cdr import Reader, Writer
from feature_matching_ros.ros.messages.pose_topics import odometry_topic, pose_topic
from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.ros.messages.topics import Topic, message_topic
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting

MAX_LANDMARKS = 100_000
_MAX_GRAPH_ROWS = 10_000_000
POINT = np.dtype([(axis, "f4") for axis in "xyz"])
# Both ends of an edge of the pose graph, and its `EdgeKind`.
GRAPH_EDGE = np.dtype(
    [*((name, "f8") for name in ("x", "y", "z", "to_x", "to_y", "to_z")), ("kind", "u4")]
)


def _encode_direction(header: Header, direction: np.ndarray) -> bytes:
    return Writer().header(header).numbers("d", *direction.tolist()).message()


def _decode_direction(message: bytes) -> tuple[Header, np.ndarray]:
    reader = Reader(message)
    header, direction = reader.header(), np.array(reader.numbers("d", 3))
    if not (abs(direction).max() < 2 and abs(np.linalg.norm(direction) - 1) < 0.01):
        raise InputError(f"{direction.tolist()} is not a unit vector")
    return header, direction


def _latched(topic: Topic[np.ndarray]) -> Topic[np.ndarray]:
    return dataclasses.replace(topic, latched=True)


MAP_POSE = pose_topic("map_pose")
# A pose message does not say whose pose it is.
MAP_POSE_CHILD = message_topic("map_pose/child_frame", String, latched=True)
# True from the mapper: its poses already hold the odometry, so a filter must take them as they are.
MAP_POSE_IS_FUSED = message_topic("map_pose/is_fused", Bool, latched=True)
MAP_ODOMETRY = odometry_topic("odometry/map")
INITIAL_POSE = pose_topic("initialpose")
# A unit vector against gravity, in the odometry frame.
UP = Topic("odometry/up", Vector3Stamped, _encode_direction, _decode_direction)
MAP_TRAJECTORY = _latched(table_topic("map/trajectory", TRAJECTORY, max_rows=_MAX_GRAPH_ROWS))
MAP_GRAPH = _latched(table_topic("map/graph", GRAPH_EDGE, max_rows=_MAX_GRAPH_ROWS))
MAP_LANDMARKS = _latched(table_topic("map/landmarks", POINT, version=None, max_rows=MAX_LANDMARKS))


def point_rows(points: np.ndarray) -> np.ndarray:
    """(n, 3) positions as POINT rows."""
    return np.ascontiguousarray(points, np.float32).view(POINT).ravel()


@dataclasses.dataclass(frozen=True)
class MapFrameSettings(Settings):
    map_frame: str = setting("map", "The frame of the map.", live=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "map_frame", self.map_frame.lstrip("/"))


@dataclasses.dataclass(frozen=True)
class MapSettings(Settings):
    map: str = setting(
        "", "The map file. `mapper` creates or extends it; `map_localizer` reads it.", live=False
    )
