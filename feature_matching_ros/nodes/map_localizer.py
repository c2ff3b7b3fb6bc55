"""From `image` to `map_pose`."""

from std_msgs.msg import Bool, Header, String

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.localizer import Localizer, LocalizerSettings, warm_up
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.ros.camera.input import CameraFrame, CameraInput, CameraSettings
from feature_matching_ros.ros.messages.map_topics import (
    MAP_LANDMARKS,
    MAP_POSE,
    MAP_POSE_CHILD,
    MAP_POSE_IS_FUSED,
    MAX_LANDMARKS,
    MapFrameSettings,
    MapSettings,
    point_rows,
)
from feature_matching_ros.ros.messages.pose_topics import UncertainPose
from feature_matching_ros.ros.messages.topics import header_at, in_frame, seconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.tf.mount import Mount, MountSettings
from feature_matching_ros.support.errors import InputError


class MapLocalizer(PerceptionNode):
    """Finds the vehicle in a photo map."""

    SETTINGS = (MapSettings, MapFrameSettings, CameraSettings, MountSettings, LocalizerSettings)

    def __init__(self) -> None:
        super().__init__("map_localizer")
        if not (path := self.declare_settings(MapSettings).map):
            raise InputError("there is no map to localise in: give --map, or the parameter map")
        self.localizer = Localizer(PhotoMap(path), self.declare_settings(LocalizerSettings))
        self.map_frame = self.declare_settings(MapFrameSettings).map_frame
        self.mount, self.child_frame = Mount(self), ""
        self.fixes, self.child_frames = self.advertise(MAP_POSE), self.advertise(MAP_POSE_CHILD)
        CameraInput(self, self.on_frame)
        self.advertise(MAP_POSE_IS_FUSED).publish(Header(), Bool(data=False))
        self.landmarks = self.advertise(MAP_LANDMARKS)
        self.checks.append(self.publish_landmarks)
        warm_up(self.localizer.map)

    def on_frame(self, header: Header, frame: CameraFrame) -> None:
        assert frame.camera
        mount = self.mount.of(header.frame_id, frame.optical_from_rectified)
        if mount.frame != self.child_frame:
            self.child_frame = mount.frame
            self.child_frames.publish(header, String(data=mount.frame))
        fix = self.localizer.locate(frame.image, frame.camera, seconds(header), frame.mask)
        if fix is None:
            self.report("lost", self.localizer.cause)
            return
        of_base = UncertainPose(*fix.of_frame(mount.base_from_camera))
        self.fixes.publish(in_frame(header, self.map_frame), of_base)
        optical = fix.map_from_camera @ poses.inverse(frame.optical_from_rectified)
        camera_pose = " ".join(map(str, (*optical[:3, 3].tolist(), *poses.quaternion(optical))))
        self.report("fixed", camera_pose=camera_pose, inliers=len(fix.inliers))

    def publish_landmarks(self) -> None:
        if not self.landmarks.published and self.landmarks.wanted:
            points = self.localizer.map.landmark_positions(MAX_LANDMARKS)
            self.landmarks.publish(header_at(0, self.map_frame), point_rows(points))

    def reset(self) -> None:
        self.localizer.reset()
