"""The mapper's pose graph as RViz markers."""

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from feature_matching_ros.drawing.overlay import Colour
from feature_matching_ros.ros.messages.map_topics import MAP_GRAPH
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.visualization.markers import colour_message
from feature_matching_ros.ros.visualization.view_topics import MAP_MARKERS

MAX_EDGES = 5000  # of each kind: every point is a Python object
# By `kind` in `map/graph`: the namespace, the colour, and the width relative to the odometry's.
_STYLES: dict[int, tuple[str, Colour, float]] = {
    0: ("odometry", (255, 160, 40), 1.0),
    1: ("tracking_loss", (60, 60, 255), 1.0),
    2: ("covisibility", (150, 150, 150), 0.3),
    3: ("loop_closures", (255, 70, 220), 2.0),
}
_WIDTH_SHARE = 0.003  # of the graph's extent, so that a room and a town both show well
_MIN_WIDTH_M = 0.01


def show_pose_graph(node: PerceptionNode) -> None:
    """Publishes `map_markers`: a line list for each kind of edge, in the map frame."""
    output = node.advertise(MAP_MARKERS)

    def on_graph(header: Header, edges: np.ndarray) -> None:
        output.publish(header, MarkerArray(markers=graph_markers(header, edges)))

    node.subscribe(MAP_GRAPH, on_graph, when=lambda: output.wanted)


def graph_markers(header: Header, edges: np.ndarray) -> list[Marker]:
    """`edges` has rows of GRAPH_EDGE."""
    names = "x", "y", "z", "to_x", "to_y", "to_z"
    ends = np.column_stack([edges[name] for name in names])
    is_finite = np.isfinite(ends).all(axis=1)
    extent_m = np.ptp(ends[is_finite].reshape(-1, 3), axis=0).max() if is_finite.any() else 0.0
    markers = []
    for kind, (namespace, colour, width) in _STYLES.items():
        lines = ends[is_finite & (edges["kind"] == kind)]
        points = lines[:: 1 + len(lines) // MAX_EDGES].reshape(-1, 3).tolist()
        markers.append(
            Marker(
                header=header,
                ns=namespace,
                type=Marker.LINE_LIST,
                action=Marker.ADD if points else Marker.DELETE,
                scale=Vector3(x=width * float(max(_MIN_WIDTH_M, _WIDTH_SHARE * extent_m))),
                color=colour_message(colour),
                points=[Point(x=x, y=y, z=z) for x, y, z in points],
                frame_locked=True,  # it follows each correction of map -> odom
            )
        )
    return markers
