"""From `image` to `map_pose`."""

import dataclasses

from std_msgs.msg import Header, String

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.localizer import Localizer, LocalizerSettings, warm_up
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.ros.camera.input import CameraFrame, CameraInput, CameraSettings
from feature_matching_ros.ros.messages.map_topics import MAP_POSE, MAP_POSE_CHILD, MapFrameSettings
from feature_matching_ros.ros.messages.pose_topics import UncertainPose
from feature_matching_ros.ros.messages.topics import in_frame, seconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.tf.mount import Mount, MountSettings
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class MapSettings(Settings):
    map: str = setting("", "The file that `feature-matching map` made.", live=False)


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

    def reset(self) -> None:
        self.localizer.reset()
