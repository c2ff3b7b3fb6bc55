"""Sends frames to the running nodes, and collects their results."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from std_msgs.msg import Header

from feature_matching_ros.evaluation.results import Results
from feature_matching_ros.nodes import wiring
from feature_matching_ros.recordings.recording import Frame, RawImage, Recording
from feature_matching_ros.replay.camera_feed import CameraFeed, ImageFeed
from feature_matching_ros.replay.motion_feed import with_motion_messages
from feature_matching_ros.replay.mounts import Mounts
from feature_matching_ros.replay.outputs.debug_images import DebugImages
from feature_matching_ros.replay.outputs.frame_results import TOPICS, ResultCollector
from feature_matching_ros.replay.outputs.pending_frames import PendingFrame, PendingFrames
from feature_matching_ros.replay.pacing import Pace, read_ahead
from feature_matching_ros.replay.progress import Progress
from feature_matching_ros.replay.running_graph import RunningGraph
from feature_matching_ros.ros.messages.map_topics import MAP_POSE
from feature_matching_ros.ros.messages.peer_topics import PEER_OBJECTS
from feature_matching_ros.ros.messages.topics import nanoseconds
from feature_matching_ros.ros.node.status import Report, status_topic
from feature_matching_ros.ros.sensors import sample_queue
from feature_matching_ros.ros.visualization.view_topics import DEBUG_IMAGE

FRAMES_IN_FLIGHT = 4  # so that each node has work while the others do theirs
MAX_PACED_IN_FLIGHT = 100  # bounds the memory behind a node that is stuck
MAX_PIXELS_IN_FLIGHT = 10_000_000  # more would overflow the middleware's shared memory
VIEW = "view/"  # the visualizer's own camera, which is sent only the frames that are to be drawn
# A fix races with its frame's odometry to the navigation filter, unless the player relays it.
RELAYED_FIX = dataclasses.replace(MAP_POSE, name="replay/map_pose")


def rewired(names: Sequence[str], is_paced: bool) -> tuple[list[wiring.NodeSpec], dict[str, str]]:
    """The nodes to run, with the visualizer, and the remappings that let the player feed them."""
    inputs = {"visualizer": {"image": f"{VIEW}image"}}
    has_fixes = "map_localizer" in names or "mapper" in names
    if has_fixes and {"pose_estimator", "navigation_filter"} <= {*names} and not is_paced:
        inputs["navigation_filter"] = {MAP_POSE.name: RELAYED_FIX.name}
    nodes, remappings = list[wiring.NodeSpec](), dict[str, str]()
    for name in dict.fromkeys([*names, "visualizer"]):
        node, renamed = wiring.NODES[name], inputs.get(name, {})
        frames_from = tuple(renamed.get(topic, topic) for topic in node.frames_from)
        nodes.append(dataclasses.replace(node, frames_from=frames_from))
        remappings |= {f"{name}:{old}": new for old, new in renamed.items()}
    return nodes, remappings


def _pixels(image: RawImage) -> int:
    return math.prod(image.pixels.shape[:2])


class Playback:
    """Make it before the graph is connected."""

    def __init__(
        self,
        graph: RunningGraph,
        nodes: Sequence[wiring.NodeSpec],
        recording: Recording,
        results: Results,
        debug_images: DebugImages,
        mounts: Mounts,
    ) -> None:
        self._graph, self._recording, self._results = graph, recording, results
        self._debug_images, self._mounts = debug_images, mounts
        self.frames_in_flight = 1 if "navigation_filter" in results.nodes else FRAMES_IN_FLIGHT
        self._collector = ResultCollector(results)
        self._feed = CameraFeed(graph.node, recording, mounts)
        self._view = ImageFeed(graph.node, VIEW, not recording.missing_calibration)
        self._fixes = None
        if any(RELAYED_FIX.name in node.frames_from for node in nodes):
            self._fixes = graph.node.create_publisher(MAP_POSE.message_type, RELAYED_FIX.name, 1)
        self._held_fix: bytes | None = None  # there is one frame in flight
        topics = [topic for node in nodes for topic in TOPICS.get(node.name, ())]
        self._pending = PendingFrames(nodes, {topic.name for topic in topics})
        for node in nodes:
            on_status = functools.partial(self._on_status, node.name)
            graph.subscribe(status_topic(f"{node.name}/status"), on_status)
        for topic in topics:
            graph.subscribe(topic, functools.partial(self._on_value, topic.name))

    def play(self, rate: float | None, is_stopped: Callable[[], bool]) -> None:
        """At a rate, frames are sent when they are due. Otherwise, when the nodes have room."""
        self._is_stopped, pace = is_stopped, Pace(rate) if rate else None
        started = time.monotonic()
        with Progress(self._recording.frame_count) as self._progress:
            for number, frame in enumerate(read_ahead(with_motion_messages(self._recording))):
                if pace:
                    self._serve_until(MAX_PACED_IN_FLIGHT, pace.due(frame.stamp_ns))
                else:
                    self._serve_until(self._max_in_flight_before(frame))
                if is_stopped():
                    break
                self._feed.publish(frame)
                pending = PendingFrame(number, frame, self._mounts.camera.base_from_camera)
                self._pending.queue.append(pending)
                if frame.image:
                    self._pending.expect(pending, "image")
            self._serve_until(0)
        self._results.seconds = time.monotonic() - started

    def _max_in_flight_before(self, frame: Frame) -> int:
        """Zero, where overlapping frames could make the result depend on timing."""
        if not self._pending.queue:
            return 0
        last = self._pending.queue[-1].frame
        # The nodes use the latest of these inputs, whatever its stamp.
        has_side_input = (
            (frame.calibration, frame.right_calibration)
            != (last.calibration, last.right_calibration)
            or self._mounts.moves_at(frame)
            or frame.peer_objects is not None
            or any(message.topic == PEER_OBJECTS.name for message in frame.messages)
        )
        unread = sum(len(each.frame.messages) for each in self._pending.queue) + len(frame.messages)
        if has_side_input or unread > sample_queue.DEPTH or frame.stamp_ns <= last.stamp_ns:
            return 0
        pixels = _pixels(frame.image) if frame.image else 1
        return min(self.frames_in_flight - 1, MAX_PIXELS_IN_FLIGHT // pixels)

    def _serve_until(self, in_flight: int, due: float = 0.0) -> None:
        while not self._is_stopped():
            self._collect()
            if len(self._pending.queue) > in_flight:
                self._graph.serve()
            elif (left_s := due - time.monotonic()) > 0:
                self._graph.serve(left_s)
            else:
                return

    def _collect(self) -> None:
        """In order: a finished frame gives its result, is perhaps drawn, and is closed."""
        in_flight, frames = self._pending, self._results.frames
        for pending in in_flight.queue:
            if self._fixes and self._held_fix and not in_flight.missing(pending):
                self._fixes.publish(self._held_fix)
                self._held_fix = None
                in_flight.expect(pending, RELAYED_FIX.name)
            if pending.number == len(frames) and not in_flight.missing(pending):
                self._progress.add(self._collector.add(pending))
                self._draw_if_wanted(pending)
        while in_flight.queue and not in_flight.missing(in_flight.queue[0]):
            pending = in_flight.queue.popleft()
            if (image := pending.values.get(DEBUG_IMAGE.name)) is not None:
                self._debug_images.add(frames[pending.number], image)

    def _draw_if_wanted(self, pending: PendingFrame) -> None:
        frame = pending.frame
        if frame.image is None or (
            _pixels(frame.image) > MAX_PIXELS_IN_FLIGHT and not self._debug_images.wants_all
        ):
            return
        if self._debug_images.choose(self._results.frames[pending.number]):
            self._pending.expect(pending, f"{VIEW}image")
            image = frame.colour_image() if frame.colour_image else frame.image
            self._view.publish(self._feed.header(frame), image, frame.calibration)

    def _on_status(self, node: str, header: Header, reports: list[Report]) -> None:
        self._pending.add_status(node, nanoseconds(header), reports[0].values)

    def _on_value(self, topic: str, header: Header, value: Any) -> None:
        self._pending.add_value(topic, nanoseconds(header), value)
        if self._fixes and topic == MAP_POSE.name:
            self._held_fix = RELAYED_FIX.encode(header, value)
