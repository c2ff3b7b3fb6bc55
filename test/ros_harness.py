"""Real nodes in their own processes, on a domain of their own, for tests.

with Graph("odometry", {"sensor": "mono"}) as graph:
    camera = graph.camera(Camera(400, 400, 320, 240))
    odometry = graph.record(ODOMETRY)
    graph.connect()
    camera.send(1.0, image)
    assert graph.status("pose_estimator", 1.0).values["state"] == "no_scale"
"""

import array
import contextlib
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import rclpy
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image

from feature_matching_ros.nodes import wiring
from feature_matching_ros.ros.messages.topics import Output, header_at, nanoseconds, seconds
from feature_matching_ros.ros.node.status import DIAGNOSTICS, status_topic
from feature_matching_ros.ros.supervision.domain import isolated_domain
from feature_matching_ros.ros.supervision.processes import NodeProcesses
from feature_matching_ros.ros.supervision.readiness import Readiness

PATIENCE_S = 90
ASK_AGAIN_S = 2
START_PATIENCE_S = 400  # kernels may have to be compiled on a busy machine
RELIABLE = QoSProfile(depth=10)
BEST_EFFORT = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OPTICAL_FRAME = "camera_optical_frame"


def header(stamp, frame_id=OPTICAL_FRAME):
    """`stamp` is in seconds."""
    return header_at(round(stamp * 1e9), frame_id)


def image_message(pixels, stamp, encoding=None, frame_id=OPTICAL_FRAME):
    if encoding is None:
        by_type = {"uint8": "mono8", "uint16": "16UC1", "float32": "32FC1"}
        encoding = "bgr8" if pixels.ndim == 3 else by_type[pixels.dtype.name]
    height, width = pixels.shape[:2]
    return Image(
        header=header(stamp, frame_id),
        height=height,
        width=width,
        encoding=encoding,
        step=pixels.nbytes // height,
        data=array.array("B", pixels.tobytes()),
    )


def camera_info(projection, shape, stamp=0.0, frame_id=OPTICAL_FRAME):
    """Of a rectified camera whose images have this shape."""
    info = CameraInfo(header=header(stamp, frame_id), height=shape[0], width=shape[1])
    info.distortion_model, info.d = "plumb_bob", [0.0] * 5
    info.k, info.r, info.p = projection[:, :3].flatten(), np.eye(3).flatten(), projection.flatten()
    return info


def flush(publishers):
    for publisher in publishers:
        is_acked = publisher.wait_for_all_acked(Duration(seconds=PATIENCE_S))
        assert is_acked, f"a subscriber of {publisher.topic_name} does not acknowledge"


class Graph:
    """Starts `nodes`, a list as for `--nodes`, or whole command lines by name.

    A test that has the `both_ways` fixture runs with separate nodes, and again with composed ones.
    """

    composed = False
    isolation = staticmethod(isolated_domain)

    def __init__(
        self,
        nodes="odometry",
        parameters=None,
        remappings=None,
        statuses=True,
        quiet=False,
        composed=False,
    ):
        self.composed |= composed
        self.commands, self._with_statuses, self._quiet = nodes, statuses, quiet
        if isinstance(nodes, str):
            parameters = {"stall_timeout_s": 600.0, **(parameters or {})}
            self.commands = wiring.commands(
                wiring.select(nodes), parameters, remappings, self.composed
            )
        self._namespace = (remappings or {}).get("__ns", "")
        self._cameras = []

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.domain = stack.enter_context(self.isolation())
            log = stack.enter_context(tempfile.NamedTemporaryFile("a"))
            self._log_path = Path(log.name)
            if not self._quiet:
                stack.callback(lambda: print(self.log()))  # pytest shows it after a failure
            self.processes = stack.enter_context(NodeProcesses(self.commands, log))
            context = rclpy.Context()
            context.init(args=[], initialize_logging=False)
            stack.callback(context.shutdown)
            self.node = rclpy.create_node("test_player", context=context)
            stack.callback(self.node.destroy_node)
            self._executor = SingleThreadedExecutor(context=context)
            self._executor.add_node(self.node)
            names = {name: f"{self._namespace}/{name}" for name in self.processes.nodes}
            self.readiness = Readiness(self.node, names.values())
            self.diagnostics = self.record(DIAGNOSTICS)
            self.statuses = {
                name: self.record(status_topic(f"{full_name}/status"))
                for name, full_name in names.items()
                if self._with_statuses
            }
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def log(self):
        """All that the nodes have printed."""
        return self._log_path.read_text(errors="replace")

    def process_of(self, node):
        """`node` is a node's name, or a process's as in `processes.running`."""
        running = self.processes.running
        return next(running[name] for name in running if node in (name, *name.split(",")))

    def cpu_seconds(self, node):
        """Of all the node's threads so far. This is the id that clock_getcpuclockid gives."""
        return time.clock_gettime(~self.process_of(node).pid << 3 | 2)

    def resident_mb(self, node, field="VmRSS"):
        """The field "VmHWM" gives the most that it has been."""
        status = Path(f"/proc/{self.process_of(node).pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6

    def private_mb(self, node):
        """The resident memory that no other process shares."""
        pages = Path(f"/proc/{self.process_of(node).pid}/smaps_rollup").read_text()
        return sum(map(int, re.findall(r"Private_\w+:\s*(\d+)", pages))) * 1024 / 1e6

    def record(self, topic):
        """A list that fills with `(header, value)` while the graph is waited on."""
        heard = []
        qos = LATCHED if topic.latched else QoSProfile(depth=1000)
        self.node.create_subscription(
            topic.message_type, topic.name, lambda m: heard.append(topic.decode(m)), qos, raw=True
        )
        return heard

    def advertise(self, topic):
        """Has `publish(header, value)`; its `.publisher` takes messages as they are."""
        return Output(self.node, topic, depth=100)

    def camera(self, camera, **options):
        self._cameras.append(driver := CameraDriver(self.node, camera, **options))
        return driver

    def connect(self):
        """Waits until the nodes are up and have all that we published, and we hear them."""

        def missing():
            unfollowed = (topic for camera in self._cameras for topic in camera.unfollowed())
            return next(unfollowed, "") or self.readiness.missing()

        self.wait(lambda: not missing(), missing, START_PATIENCE_S)
        self.flush()

    def flush(self):
        """Waits until the nodes have what we published: DDS keeps no order between topics."""
        flush(self.node.publishers)

    def wait(self, condition, what="a condition", patience_s=PATIENCE_S):
        """Returns what `condition()` gives, once that is true. Fails if a node ends or breaks."""
        deadline = time.monotonic() + patience_s
        while not (result := condition()):
            self.processes.check()
            for report in self.readiness.reports.values():
                assert "internal error" not in report.message, report.message
            assert time.monotonic() < deadline, self._complaint(what() if callable(what) else what)
            self._executor.spin_once(timeout_sec=0.05)
        return result

    def _complaint(self, what):
        lines = (f"{r.node}: {r.message} {r.values}" for r in self.readiness.reports.values())
        return "\n".join([f"waited for {what}, and the nodes last said:", *lines])

    def spin(self, duration_s):
        deadline = time.monotonic() + duration_s
        self._executor.spin_once(timeout_sec=0)
        while (left_s := deadline - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=left_s)

    def call(self, name, service_type, **request):
        """The service's response. It may be asked twice."""
        client = self.node.create_client(service_type, name)
        self.wait(client.service_is_ready, f"the service {name}")

        def ask():
            """A server that has not yet discovered the client drops its response."""
            answer = client.call_async(service_type.Request(**request))
            self._executor.spin_until_future_complete(answer, ASK_AGAIN_S)
            return answer.result()

        response = self.wait(ask, f"an answer from {name}")
        self.node.destroy_client(client)
        return response

    def at(self, heard, stamp):
        """Waits for the latest value with this stamp in a list from `record`."""
        stamp_ns = nanoseconds(header(stamp))

        def found():
            return next(([v] for h, v in reversed(heard) if nanoseconds(h) == stamp_ns), None)

        def what():
            return f"a message stamped {stamp} after {[seconds(h) for h, _ in heard[-3:]]}"

        return self.wait(found, what)[0]

    def status(self, node, stamp):
        """Waits for a node's `Report` on the frame with this stamp."""
        return self.at(self.statuses[node], stamp)[0]

    def warning(self, text, node="", meanwhile=lambda: None):
        """Waits for a new message on /diagnostics that holds the text, and returns it."""
        self.diagnostics.clear()

        def found():
            meanwhile()
            reports = (report for _, reports in self.diagnostics for report in reports)
            matching = (r for r in reports if text in r.message and r.node.endswith(node))
            return next((report.message for report in matching), None)

        return self.wait(found, f"a warning of {text!r}")


class CameraDriver:
    """Publishes a rectified camera. `second` is "right", "depth", None, or as its baseline says."""

    def __init__(
        self, node, camera, second="", qos=RELIABLE, info_qos=None, prefix="", image_type=Image
    ):
        self._node, self.camera, self.frame_id = node, camera, OPTICAL_FRAME
        second = ("right" if camera.baseline_m else None) if second == "" else second
        folders = [prefix, f"{prefix}{second}/"] if second else [prefix]
        self.images = [
            node.create_publisher(image_type, f"{folder}image", qos) for folder in folders
        ]
        self.infos = [
            node.create_publisher(CameraInfo, f"{folder}camera_info", info_qos or qos)
            for folder in folders[: 2 if second == "right" else 1]
        ]

    def send(self, stamp, *images, offset_s=0.0, with_info=True):
        """Arrays or whole messages; `offset_s` is added to the second one's stamp."""
        if with_info:
            first = images[0]
            shape = first.shape if isinstance(first, np.ndarray) else (first.height, first.width)
            self.send_info(shape, stamp)
        for side, (publisher, image) in enumerate(zip(self.images, images, strict=False)):
            if isinstance(image, np.ndarray):
                image = image_message(image, stamp + side * offset_s, frame_id=self.frame_id)
            publisher.publish(image)

    def send_info(self, shape, stamp=0.0):
        for publisher, projection in zip(self.infos, self.camera.projections(), strict=False):
            publisher.publish(camera_info(projection, shape, stamp, self.frame_id))

    def unfollowed(self):
        """A node that has yet to take our QoS is about to subscribe anew, and to miss a frame."""
        for publisher in self.images + self.infos:
            ours = publisher.qos_profile
            for each in self._node.get_subscriptions_info_by_topic(publisher.topic_name):
                theirs = each.qos_profile
                if (theirs.reliability, theirs.durability) != (ours.reliability, ours.durability):
                    yield f"{each.node_name} to take the QoS of {publisher.topic_name}"

    def close(self):
        for publisher in self.images + self.infos:
            self._node.destroy_publisher(publisher)
        self.images = self.infos = []
