"""From `objects` and `peer/objects` to `correspondences`, `peer_pose` and `unseen_objects`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from std_msgs.msg import Header

from feature_matching_ros.correspondence.matcher import warm_up
from feature_matching_ros.correspondence.sightings import Sighting
from feature_matching_ros.correspondence.streams import ObjectStreams, StreamSettings
from feature_matching_ros.ros.messages import peer_topics
from feature_matching_ros.ros.messages.pose_topics import UncertainPose
from feature_matching_ros.ros.messages.topics import seconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.object_topics import OBJECTS
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting

NO_POSITIONS = "our objects have no positions: the detector needs camera_height or a mount"


@dataclasses.dataclass(frozen=True)
class DetectionSettings(Settings):
    detection_sigma_m: float = setting(
        0.35, "The position error of a `Detection3D` that states none.", limits=(0.005, 10)
    )


class ObjectMatcher(PerceptionNode):
    """Finds which of our objects one peer sees too. It answers each of our frames."""

    SETTINGS = (StreamSettings, DetectionSettings)

    def __init__(self) -> None:
        super().__init__("object_matcher")
        self.streams = ObjectStreams(self.declare_settings(StreamSettings))
        self.detection_settings = self.declare_settings(DetectionSettings)
        self.correspondences = self.advertise(peer_topics.CORRESPONDENCES)
        self.unseen_objects = self.advertise(peer_topics.UNSEEN_OBJECTS)
        self.peer_pose = self.advertise(peer_topics.PEER_POSE)
        self.listen(OBJECTS, self.on_objects, required=False)
        self._objects_input = self.inputs[-1]
        self.listen(peer_topics.DETECTIONS, self.on_detections, required=False)
        self._own_inputs = list(self.inputs)
        self.checks.append(self._check_own_inputs)
        # On a lossy link, a reliable reader holds back fresh tables while it waits for a lost one.
        self.subscribe(peer_topics.PEER_OBJECTS, self.on_peer_objects, best_effort=True)
        self.subscribe(peer_topics.PEER_DETECTIONS, self.on_peer_detections, best_effort=True)
        warm_up()

    def on_objects(self, header: Header, objects: np.ndarray) -> None:
        ours = Sighting.of(seconds(header), objects)
        self._answer(header, ours, NO_POSITIONS if len(objects) and not len(ours.rows) else "")

    def on_detections(self, header: Header, message: Any) -> None:
        if self._objects_input.received and not self.is_silent(self._objects_input):
            raise InputError("both objects and detections are published: only objects is used")
        self._answer(header, self._converted(message))

    def on_peer_objects(self, header: Header, objects: np.ndarray) -> None:
        self._receive("peer/objects", len(objects), lambda: Sighting.of(seconds(header), objects))

    def on_peer_detections(self, header: Header, message: Any) -> None:
        self._receive("peer/detections", len(message.detections), lambda: self._converted(message))

    def reset(self) -> None:
        self.streams.reset()

    def _answer(self, header: Header, ours: Sighting, warning: str = "") -> None:
        answer = self.streams.see(ours)
        self.correspondences.publish(header, answer.pairs)
        self.unseen_objects.publish(header, answer.unseen)
        if answer.base_from_peer is not None and answer.covariance is not None:
            self.peer_pose.publish(header, UncertainPose(answer.base_from_peer, answer.covariance))
        # To find no match is an answer like any other; to hear no peer is a fault.
        cause = warning or answer.warning or (answer.cause if answer.state == "no_peer" else "")
        counts = {"pairs": len(answer.pairs), "unseen": len(answer.unseen)}
        self.report(answer.state, cause, reason=answer.cause, **counts)

    def _converted(self, message: Any) -> Sighting:
        sigma_m = self.detection_settings.detection_sigma_m
        return peer_topics.sighting_of_detections(message, sigma_m)

    def _receive(self, topic: str, count: int, read: Callable[[], Sighting]) -> None:
        try:
            theirs = read()
            if without_position := count - len(theirs.rows):
                self.warn(f"{topic}: skipped {without_position} objects with NaN for a position")
            if (
                len(theirs.rows) or not without_position
            ):  # nothing but NaN does not mean an empty road
                self.streams.hear(theirs)
        except InputError as error:
            raise InputError(f"{topic}: {error}") from error

    def _check_own_inputs(self) -> None:
        if all(map(self.is_silent, self._own_inputs)):
            topics = " or ".join(each.source.topic for each in self._own_inputs)
            self.warn(f"nothing arrives on {topics}")
