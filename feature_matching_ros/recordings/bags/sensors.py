"""Which of a bag's topics are the IMU, the wheels and the truth."""

import itertools
import re
from collections.abc import Callable, Sequence

from feature_matching_ros.recordings.bags.cameras import base_topic
from feature_matching_ros.recordings.bags.files import Bag
from feature_matching_ros.recordings.recording import Request
from feature_matching_ros.support.errors import InputError

ODOMETRY = "nav_msgs/msg/Odometry"
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
TYPES = {
    "imu": ("sensor_msgs/msg/Imu",),
    "wheel_odometry": (ODOMETRY,),
    "truth": (
        ODOMETRY,
        "geometry_msgs/msg/PoseStamped",
        "geometry_msgs/msg/PoseWithCovarianceStamped",
        "geometry_msgs/msg/TransformStamped",
        *TF_TYPES,
    ),
}
TRUTH_NAME = re.compile(r"truth|mocap|vicon|optitrack|vrpn|qualisys|(?<![a-z])gt(?![a-z])", re.I)
_WHEEL_NAME = re.compile(r"wheel|encoder|diff_?drive|(base|velocity|steering)_controller", re.I)


def find_sensors(bag: Bag, camera_topic: str, request: Request) -> dict[str, str]:
    """The topic of each of `imu`, `wheel_odometry` and `truth` that the bag has."""
    topics = {base_topic(topic): topic for topic in bag.topics}
    preferred = {name: base_topic(topic) for topic, name in request.other_topics.items()}
    finders: dict[str, Callable[[Bag, list[str], str], list[str]]]
    finders = {"imu": _imus, "wheel_odometry": _wheels, "truth": _truths}
    found = {}
    for name, finder in finders.items():
        candidates = [topic for topic in bag.topics if bag.topics[topic].type_name in TYPES[name]]
        if name in request.topics:
            found[name] = _named(bag, name, topics.get(base_topic(request.topics[name])), request)
        elif (usual := topics.get(preferred.get(name, f"/{name}"), "")) in candidates:
            found[name] = usual
        elif best := finder(bag, sorted(candidates), camera_topic):
            found[name] = best[0]
            if len(best) > 1:
                bag.warn(
                    f"{name} may be any of {', '.join(best)}: {best[0]} is used. "
                    f"Choose another with -r {name}:=TOPIC"
                )
    return found


def _named(bag: Bag, name: str, topic: str | None, request: Request) -> str:
    if topic is None:
        raise InputError(f"{bag.path} has no messages on {request.topics[name]}")
    if (type_name := bag.topics[topic].type_name) not in TYPES[name]:
        wanted = " or ".join(each.rpartition("/")[2] for each in TYPES[name])
        raise InputError(f"{name} must be {wanted}, not {type_name}")
    return topic


def _imus(bag: Bag, topics: list[str], camera_topic: str) -> list[str]:
    """The camera's own, if it has one. Topics that name one frame are one IMU."""
    by_frame = {}
    for topic in sorted(topics, key=lambda each: bag.topics[each].message_count):
        message = next(bag.first_messages(topic), None)
        is_accelerometer = "/accel/" in topic  # a RealSense's, without unite_imu_method
        if message and message.angular_velocity_covariance[0] != -1 and not is_accelerometer:
            by_frame[message.header.frame_id] = topic
    return _nearest(sorted(by_frame.values()), camera_topic)


def _wheels(_: Bag, topics: list[str], camera_topic: str) -> list[str]:
    """A base calls its odometry `odom`. So does a tracking camera, in the camera's namespace."""
    topics = [topic for topic in topics if not TRUTH_NAME.search(topic)]
    named = [topic for topic in topics if _WHEEL_NAME.search(topic)]
    bases = [
        topic
        for topic in topics
        if topic.rpartition("/")[2] == "odom"
        and _shared_depth(topic, camera_topic) == len(_namespace(topic))
        and not re.search(r"cam|zed|t265|oak|stereo|vio|visual", topic, re.I)
    ]
    return _nearest(named or bases, camera_topic)


def _truths(_: Bag, topics: list[str], camera_topic: str) -> list[str]:
    return _nearest([topic for topic in topics if TRUTH_NAME.search(topic)], camera_topic)


def _nearest(topics: Sequence[str], camera_topic: str) -> list[str]:
    """Those that share the most namespaces with the camera."""
    most = max((_shared_depth(topic, camera_topic) for topic in topics), default=0)
    return [topic for topic in topics if _shared_depth(topic, camera_topic) == most]


def _shared_depth(one: str, other: str) -> int:
    are_same = map(str.__eq__, _namespace(one), _namespace(other))
    return sum(itertools.takewhile(bool, are_same))


def _namespace(topic: str) -> list[str]:
    return topic.strip("/").split("/")[:-1]
