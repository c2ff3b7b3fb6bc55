"""Vehicles and poses as RViz markers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from feature_matching_ros.drawing import overlay
from feature_matching_ros.geometry import poses
from feature_matching_ros.ros.messages.map_topics import MAP_POSE
from feature_matching_ros.ros.messages.peer_topics import PEER_POSE, UNSEEN_OBJECTS
from feature_matching_ros.ros.messages.pose_topics import UncertainPose
from feature_matching_ros.ros.messages.topics import Topic
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.object_topics import OBJECTS
from feature_matching_ros.ros.visualization.view_topics import MARKERS

MAX_OBJECTS = 200
# Neither size nor heading is measured, so a vehicle is a cylinder of a car's width and height.
_VEHICLE_M = (1.8, 1.8, 1.5)
_SIGMAS_95 = 2.448  # the radius that holds 95 % of a normal in two dimensions


def show_markers(node: PerceptionNode) -> None:
    """Publishes `markers`, with a namespace for each topic, in that topic's own frame."""
    output = node.advertise(MARKERS)

    def show(topic: Topic[Any], colour: overlay.Colour, draw: Callable[..., list[Marker]]) -> None:
        marker_set = MarkerSet(topic.name, colour)

        def on_value(header: Header, value: Any) -> None:
            if markers := draw(marker_set, header, value):
                output.publish(header, MarkerArray(markers=markers))

        node.subscribe(topic, on_value, when=lambda: output.wanted)

    show(OBJECTS, overlay.VEHICLE, MarkerSet.of_objects)
    show(UNSEEN_OBJECTS, overlay.SHARED, MarkerSet.of_objects)
    show(PEER_POSE, overlay.SHARED, MarkerSet.of_pose)
    show(MAP_POSE, overlay.INLIER, MarkerSet.of_pose)


def pose_message(pose: np.ndarray) -> Pose:
    position = Point(**dict(zip("xyz", pose[:3, 3].tolist(), strict=True)))
    orientation = Quaternion(**dict(zip("xyzw", poses.quaternion(pose), strict=True)))
    return Pose(position=position, orientation=orientation)


def colour_message(colour: overlay.Colour, opacity: float = 1.0) -> ColorRGBA:
    blue, green, red = (value / 255 for value in colour)
    return ColorRGBA(r=red, g=green, b=blue, a=opacity)


class MarkerSet:
    """One kind of thing, in a namespace of its own. What is not shown again is deleted."""

    def __init__(self, namespace: str, colour: overlay.Colour) -> None:
        self._namespace, self._colour = namespace, colour
        self._shown = 0

    def of_objects(self, header: Header, objects: np.ndarray) -> list[Marker]:
        """A cylinder, a label and the 95 % ellipse of each vehicle whose position is known."""
        markers = []
        for row in objects[:MAX_OBJECTS]:
            footprint = np.array([row["x"], row["y"], row["z"]], float)
            if not np.isfinite(footprint).all():
                continue
            body, above = (
                poses.pose_from(np.eye(3), np.add(footprint, (0, 0, share * _VEHICLE_M[2])))
                for share in (0.5, 1.5)
            )
            markers.append(self._marker(Marker.CYLINDER, body, _VEHICLE_M, 0.7))
            markers.append(self._marker(Marker.TEXT_VIEW_FACING, above, (0.0, 0.0, 0.8)))
            markers[-1].text = overlay.label(row)
            markers += self._ellipse(footprint, row)
        return self._replace_previous(header, markers)

    def of_pose(self, header: Header, value: UncertainPose) -> list[Marker]:
        return self._replace_previous(
            header, [self._marker(Marker.ARROW, value.pose, (3.0, 0.5, 0.5))]
        )

    def _ellipse(self, footprint: np.ndarray, row: np.void) -> list[Marker]:
        xx, xy, yy = (float(row[f"covariance_{axes}"]) for axes in ("xx", "xy", "yy"))
        if not math.isfinite(xx + xy + yy):
            return []
        variances, directions = np.linalg.eigh([[xx, xy], [xy, yy]])
        widths_m = 2 * _SIGMAS_95 * np.sqrt(variances.clip(1e-6))
        rotation = poses.rotation_from_rpy(0, 0, math.atan2(directions[1, 0], directions[0, 0]))
        return [
            self._marker(
                Marker.CYLINDER, poses.pose_from(rotation, footprint), (*widths_m, 0.02), 0.35
            )
        ]

    def _marker(
        self, kind: int, pose: np.ndarray, size_m: tuple[float, ...], opacity: float = 1.0
    ) -> Marker:
        return Marker(
            type=kind,
            pose=pose_message(pose),
            scale=Vector3(x=size_m[0], y=size_m[1], z=size_m[2]),
            color=colour_message(self._colour, opacity),
            lifetime=Duration(sec=1),  # so that nothing stays when its node falls silent
        )

    def _replace_previous(self, header: Header, markers: list[Marker]) -> list[Marker]:
        stale = [Marker(action=Marker.DELETE) for _ in range(len(markers), self._shown)]
        self._shown = len(markers)
        for number, marker in enumerate(markers + stale):
            marker.header, marker.ns, marker.id = header, self._namespace, number
        return markers + stale
