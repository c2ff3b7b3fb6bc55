"""Writes the nodes' topics to a ROS 2 bag."""

import contextlib
import functools
import importlib
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, Final

from rclpy.qos import DurabilityPolicy, QoSProfile
from rosbags import interfaces
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import get_types_from_msg

from feature_matching_ros.recordings.bags import typestore
from feature_matching_ros.replay.running_graph import RunningGraph
from feature_matching_ros.ros.messages.cdr import Reader
from feature_matching_ros.ros.messages.topics import nanoseconds
from feature_matching_ros.support.errors import InputError

DEPTH = 100
DRAIN_S = 0.3
BAG_VERSION: Final = 8  # Humble cannot read the QoS of a later one
_UNSPECIFIED = interfaces.QosTime(0, 0)  # rmw's default duration, which is infinite
_MSG_TYPES = {"double": "float64", "float": "float32", "boolean": "bool", "octet": "byte"}


class Recorder:
    """Messages are stored under their own stamps, so the bag plays at the camera's rate."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._stamp_ns = 0
        self._unwritten: list[tuple[Any, bytes]] = []  # those without a stamp, before the first one

    def attach(
        self, graph: RunningGraph, nodes: Collection[str], is_stopped: Callable[[], bool]
    ) -> None:
        """Subscribes to all that these nodes of a connected graph publish."""
        topics = graph.outputs(nodes)
        publishers: dict[str, list[Any]] = {}
        while not all(publishers.get(topic) for topic in topics):
            if is_stopped():
                return
            graph.serve()
            publishers = {each: graph.node.get_publishers_info_by_topic(each) for each in topics}
        for topic in sorted(topics):
            type_name = publishers[topic][0].topic_type
            package, _, name = type_name.split("/")
            durability = publishers[topic][0].qos_profile.durability
            kind = _message_class(package, name)
            _register(package, name)
            connection = self._writer.add_connection(
                topic,
                type_name,
                typestore=typestore(is_ros1=False),
                offered_qos_profiles=[_offered_qos(durability)],
            )
            is_stamped = hasattr(kind, "header")
            write = functools.partial(self._write, connection, is_stamped)
            qos = QoSProfile(depth=DEPTH, durability=durability)
            graph.node.create_subscription(kind, topic, write, qos, raw=True)
        graph.connect(is_stopped)

    def drain(self, graph: RunningGraph) -> None:
        """Takes the last frame's messages that replay itself did not wait for."""
        deadline = time.monotonic() + DRAIN_S
        while time.monotonic() < deadline:
            graph.serve()

    def _write(self, connection: Any, is_stamped: bool, message: bytes) -> None:
        if is_stamped:
            self._stamp_ns = nanoseconds(Reader(message).header())
        self._unwritten.append((connection, message))
        if is_stamped or self._writer.max_timestamp:  # or else the bag would start in 1970
            for waiting in self._unwritten:
                self._writer.write(waiting[0], self._stamp_ns, waiting[1])
            self._unwritten.clear()


@contextlib.contextmanager
def recorded_bag(path: Path) -> Iterator[Recorder]:
    """The bag is closed and put in place however the block ends. It replaces only one of ours."""
    ours = {"metadata.yaml", f"{path.name}.mcap"}
    if path.exists() and not {file.name for file in path.iterdir()} <= ours:
        raise InputError(f"{path} holds other files than an earlier replay's: choose another --out")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        partial = Path(folder) / path.name
        writer = Writer(partial, version=BAG_VERSION, storage_plugin=StoragePlugin.MCAP)
        writer.open()
        try:
            yield Recorder(writer)
        finally:
            has_messages = any(writer.counts.values())
            writer.close()
            if has_messages:
                shutil.rmtree(path, ignore_errors=True)
                partial.rename(path)


def _offered_qos(durability: DurabilityPolicy) -> interfaces.Qos:
    """`ros2 bag play` offers this again, so that a latched topic stays latched."""
    is_latched = durability == DurabilityPolicy.TRANSIENT_LOCAL
    return interfaces.Qos(
        history=interfaces.QosHistory.KEEP_LAST,
        depth=1 if is_latched else DEPTH,
        reliability=interfaces.QosReliability.RELIABLE,
        durability=interfaces.QosDurability[durability.name],
        deadline=_UNSPECIFIED,
        lifespan=_UNSPECIFIED,
        liveliness=interfaces.QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=_UNSPECIFIED,
        avoid_ros_namespace_conventions=False,
    )


def _message_class(package: str, name: str) -> Any:
    return getattr(importlib.import_module(f"{package}.msg"), name)


def _register(package: str, name: str) -> None:
    """Registers with `rosbags` a type from outside the core, such as those of `vision_msgs`."""
    if f"{package}/msg/{name}" in typestore(is_ros1=False).types:
        return
    fields = _message_class(package, name).get_fields_and_field_types()
    definition = "".join(f"{kind} {field}\n" for field, kind in fields.items())
    definition = re.sub(r"sequence<(.*)>", r"\1[]", definition)
    definition = re.sub(r"(?m)^\w+", lambda idl: _MSG_TYPES.get(idl[0], idl[0]), definition)
    for member in re.findall(r"(\w+)/(\w+)", definition):
        _register(*member)
    typestore(is_ros1=False).register(get_types_from_msg(definition, f"{package}/msg/{name}"))
