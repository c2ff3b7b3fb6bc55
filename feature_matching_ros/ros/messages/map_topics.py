"""The topics of map fixes and of the navigation filter."""

import dataclasses

from std_msgs.msg import String

from feature_matching_ros.ros.messages.pose_topics import odometry_topic, pose_topic
from feature_matching_ros.ros.messages.topics import message_topic
from feature_matching_ros.support.settings import Settings, setting

MAP_POSE = pose_topic("map_pose")
# A pose message does not say whose pose it is.
MAP_POSE_CHILD = message_topic("map_pose/child_frame", String, latched=True)
MAP_ODOMETRY = odometry_topic("odometry/map")
INITIAL_POSE = pose_topic("initialpose")


@dataclasses.dataclass(frozen=True)
class MapFrameSettings(Settings):
    map_frame: str = setting("map", "The frame of the photo map.", live=False)
