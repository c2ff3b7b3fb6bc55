"""From the other nodes' topics to `debug_image`, markers, `landmarks` and `path`."""

import dataclasses

import numpy as np
from std_msgs.msg import Header

from feature_matching_ros.drawing.overlay import annotate
from feature_matching_ros.nodes import wiring
from feature_matching_ros.ros.camera.input import CameraFrame, CameraInput, CameraSettings
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.tf.mount import Mount, MountSettings
from feature_matching_ros.ros.visualization.markers import show_markers
from feature_matching_ros.ros.visualization.odometry import LandmarkView, PathView
from feature_matching_ros.ros.visualization.overlay_input import OverlayInput
from feature_matching_ros.ros.visualization.pose_graph import show_pose_graph
from feature_matching_ros.ros.visualization.view_topics import DEBUG_IMAGE
from feature_matching_ros.support.settings import Settings, setting

_NOT_DRAWN = ("navigation_filter", "visualizer")


@dataclasses.dataclass(frozen=True)
class VisualizerSettings(Settings):
    show_heatmap: bool = setting(False, "Lays the vehicles' heatmap over `debug_image`.")


class Visualizer(PerceptionNode):
    """Shows what the other nodes find. An output without a subscriber subscribes to nothing."""

    SETTINGS = (CameraSettings, MountSettings, VisualizerSettings)

    def __init__(self) -> None:
        super().__init__("visualizer")
        self.settings = self.declare_settings(VisualizerSettings)
        self.debug_image = self.advertise(DEBUG_IMAGE)
        nodes = {
            n.name: n.frames_from[0] for n in wiring.NODES.values() if n.name not in _NOT_DRAWN
        }
        self.overlays = OverlayInput(
            self, nodes, self.has_viewer, lambda: self.settings.show_heatmap
        )
        CameraInput(self, self.on_frame, needs_calibration=False, colour=True, when=self.has_viewer)
        show_markers(self)
        show_pose_graph(self)
        LandmarkView(self, Mount(self, required=False))
        PathView(self)
        # Once glibc has freed a block this large, it reuses the images' memory. Fresh pages for
        # each frame would take a third of the time.
        np.empty(30 << 20, np.uint8)

    def has_viewer(self) -> bool:
        return self.debug_image.wanted

    def on_frame(self, header: Header, frame: CameraFrame) -> None:
        self.debug_image.publish(header, annotate(frame.image, self.overlays.of(header, frame)))
