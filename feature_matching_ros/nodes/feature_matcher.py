"""From `keypoints` to `matches`."""

import numpy as np
from std_msgs.msg import Header

from feature_matching_ros.ros.messages.odometry_topics import KEYPOINTS, MATCHES
from feature_matching_ros.ros.messages.topics import seconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.neighbours import watch_listeners
from feature_matching_ros.tracking.tracker import Tracker, TrackerSettings, warm_up


class FeatureMatcher(PerceptionNode):
    """Links each frame's keypoints to the frame before."""

    SETTINGS = (TrackerSettings,)

    def __init__(self) -> None:
        super().__init__("feature_matcher")
        self.tracker = Tracker(self.declare_settings(TrackerSettings))
        self.matches = self.advertise(MATCHES)
        self.listen(KEYPOINTS, self.on_keypoints)
        watch_listeners(self, self.matches)
        warm_up()

    def on_keypoints(self, header: Header, keypoints: np.ndarray) -> None:
        self.matches.publish(header, self.tracker.follow(keypoints, seconds(header)))

    def reset(self) -> None:
        self.tracker.reset()
