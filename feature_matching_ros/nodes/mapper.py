"""From the images and `odometry` to a map file and `map_pose`."""

import time

import numpy as np
from std_msgs.msg import Bool, Header, String
from std_srvs.srv import Trigger

from feature_matching_ros.geometry.rectification import RectifiedImages
from feature_matching_ros.localization.dead_reckoning import OdometryReading
from feature_matching_ros.mapping import slam
from feature_matching_ros.mapping.settings import MapperSettings
from feature_matching_ros.ros.camera.input import CameraInput, CameraSettings, PairSettings
from feature_matching_ros.ros.messages.map_topics import (
    GRAPH_EDGE,
    MAP_GRAPH,
    MAP_LANDMARKS,
    MAP_POSE,
    MAP_POSE_CHILD,
    MAP_POSE_IS_FUSED,
    MAP_TRAJECTORY,
    MAX_LANDMARKS,
    UP,
    MapFrameSettings,
    MapSettings,
    point_rows,
)
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY, OdometrySample, UncertainPose
from feature_matching_ros.ros.messages.topics import header_at, in_frame, seconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.tf.mount import Mount, MountSettings
from feature_matching_ros.support.errors import InputError

COMMIT_EVERY_S = 1.0
VIEW_TIME_SHARE = 0.05  # of the node's time may go into what only a viewer needs
NOT_IN_MAP = "the vehicle is not in the map yet: this part is joined to it when the two meet"


class Mapper(PerceptionNode):
    """Builds a map while the vehicle drives, closes its loops, and says where the vehicle is."""

    SETTINGS = (
        MapSettings,
        MapFrameSettings,
        CameraSettings,
        PairSettings,
        MountSettings,
        MapperSettings,
    )
    mapper: slam.Mapper

    def __init__(self) -> None:
        super().__init__("mapper")
        if not (path := self.declare_settings(MapSettings).map):
            raise InputError("there is no map file to write: give --map, or the parameter map")
        self.mapper = slam.Mapper(path, self.declare_settings(MapperSettings))
        self.in_map = header_at(0, self.declare_settings(MapFrameSettings).map_frame)
        self.mount, self.child_frame = Mount(self), ""
        self.camera = CameraInput(self, None, self.declare_settings(PairSettings))
        self.poses, self.child_frames = self.advertise(MAP_POSE), self.advertise(MAP_POSE_CHILD)
        self.graphs, self.landmarks = self.advertise(MAP_GRAPH), self.advertise(MAP_LANDMARKS)
        self.trajectories = self.advertise(MAP_TRAJECTORY)
        self.advertise(MAP_POSE_IS_FUSED).publish(self.in_map, Bool(data=True))
        self.listen(ODOMETRY, self.on_odometry, every=True)
        self.subscribe(UP, self.on_up)
        self.create_service(Trigger, "~/save", self.on_save)
        self.committed_at, self.next_view_at = time.monotonic(), 0.0
        self.viewed: tuple[object, ...] = ()
        self.checks += [self.commit_if_due, self.publish_views]
        slam.warm_up()
        self.mapper.keyframes.index  # noqa: B018  (a large map's takes seconds to build)

    def on_odometry(self, header: Header, sample: OdometrySample) -> None:
        variances = sample.twist_covariance.diagonal(), sample.covariance.diagonal()
        self.mapper.add_odometry(
            OdometryReading(seconds(header), sample.pose, sample.twist, *variances)
        )
        self.in_map = in_frame(header, self.in_map.frame_id)
        if (child_frame := sample.child_frame.lstrip("/")) != self.child_frame:
            self.child_frame = child_frame
            self.child_frames.publish(header, String(data=child_frame))
        cause = ""
        if self.mapper.wants_keyframe:
            cause = self.attempt(lambda: self.add_keyframe(seconds(header)))
        if found := self.mapper.pose():
            self.poses.publish(self.in_map, UncertainPose(*found))
        state = "mapping" if found else "lost" if self.mapper.is_lost else "not_in_map"
        self.report(
            state,
            cause or (NOT_IN_MAP if state == "not_in_map" and self.mapper.unjoined_parts else ""),
            keyframes=self.mapper.store.keyframe_count,
            loop_closures=self.mapper.loop_closures,
            parts=len(self.mapper.keyframes.parts),
        )

    def add_keyframe(self, until_stamp: float) -> None:
        if (taken := self.camera.take(until_stamp)) is None:
            return
        header, frame = taken
        assert frame.camera
        rotation = frame.optical_from_rectified
        mount = self.mount.of(header.frame_id, rotation)
        if self.child_frame not in ("", mount.frame):
            raise InputError(
                f"the odometry is of {self.child_frame}, but the camera is mounted on "
                f"{mount.frame}: publish its transform, or set base_frame and camera_mount"
            )
        images = frame.image, frame.right, frame.depth_m, frame.mask
        self.mapper.add_keyframe(
            seconds(header),
            RectifiedImages(frame.camera, *images, rotation),
            mount.base_from_camera,
        )

    def on_up(self, _: Header, up: np.ndarray) -> None:
        self.mapper.up = up

    def on_save(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        mapper, cause = self.mapper, self.attempt(self.mapper.save)
        self.trajectories.publish(self.in_map, mapper.trajectory())
        response.success = not cause
        response.message = cause or (
            f"{mapper.store.path}: {mapper.store.keyframe_count} keyframes; loops closed: "
            f"{mapper.loop_closures}; parts not joined: {mapper.unjoined_parts}"
        )
        return response

    def commit_if_due(self) -> None:
        if time.monotonic() - self.committed_at >= COMMIT_EVERY_S:
            self.committed_at = time.monotonic()
            self.mapper.commit()

    def publish_views(self) -> None:
        keyframes, started = self.mapper.keyframes, time.monotonic()
        view = keyframes.changes, self.graphs.wanted, self.landmarks.wanted
        if view == self.viewed or started < self.next_view_at:
            return
        self.viewed, header = view, self.in_map
        if self.graphs.wanted:
            edges = (edge for edge in keyframes.graph.edges if not keyframes.nodes[edge.first].part)
            ends = np.reshape([(edge.first, edge.second, edge.kind) for edge in edges], (-1, 3))
            columns = [
                *keyframes.poses[ends[:, :2].astype(int), :3, 3].reshape(-1, 6).T,
                ends[:, 2],
            ]
            self.graphs.publish(header, np.rec.fromarrays(columns, dtype=GRAPH_EDGE))
        if self.landmarks.wanted:
            self.landmarks.publish(header, point_rows(keyframes.landmark_positions(MAX_LANDMARKS)))
        self.next_view_at = started + max(1.0, (time.monotonic() - started) / VIEW_TIME_SHARE)

    def reset(self) -> None:
        """The map stays. The vehicle may be anywhere."""
        self.mapper.begin_drive()

    def resume_after_gap(self) -> None:
        """The mapper sees the gap in the odometry, and begins a new part if it is long."""

    def destroy_node(self) -> None:
        if hasattr(self, "mapper"):
            self.attempt(self.mapper.close)
        super().destroy_node()
