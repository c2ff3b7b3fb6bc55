"""From `odometry` and `map_pose` to `odometry/map` and the transform from map to odom."""

import dataclasses
import math

from std_msgs.msg import Header, String

from feature_matching_ros.localization import navigation
from feature_matching_ros.localization.dead_reckoning import OdometryReading
from feature_matching_ros.localization.filter_settings import FilterSettings
from feature_matching_ros.localization.filter_state import FilterState
from feature_matching_ros.ros.messages.map_topics import (
    INITIAL_POSE,
    MAP_ODOMETRY,
    MAP_POSE,
    MAP_POSE_CHILD,
    MapFrameSettings,
)
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY, OdometrySample, UncertainPose
from feature_matching_ros.ros.messages.topics import header_at, in_frame, seconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.tf.mount import MountSettings, OdometryFrameSettings, Transforms
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting

TICK_S = 0.05
SILENCE_S = 0.5  # odometry that has said nothing for this long is not waited for
SAME_CLOCK_S = 1.0
LONGEST_COAST_S = 15.0
CAUSES = {
    navigation.Verdict.REFUSED: "a fix is refused: it is too far from where the vehicle should be",
    navigation.Verdict.RECOVERED: "the fixes agree that the vehicle is elsewhere: following them",
}


@dataclasses.dataclass(frozen=True)
class TransformSettings(Settings):
    transform_tolerance: float = setting(
        0.5, "Seconds by which the transform from map to odom is dated ahead.", limits=(0.0, 10.0)
    )


class NavigationFilter(PerceptionNode):
    """Corrects the odometry's drift with map fixes, and leaves the odometry itself alone."""

    SETTINGS = (
        MapFrameSettings,
        OdometryFrameSettings,
        MountSettings,
        TransformSettings,
        FilterSettings,
    )
    restarts: int
    published_stamp: float

    def __init__(self) -> None:
        super().__init__("navigation_filter")
        self.filter = navigation.NavigationFilter(self.declare_settings(FilterSettings))
        self.frames = self.declare_settings(OdometryFrameSettings)
        self.timing = self.declare_settings(TransformSettings)
        self.map_frame = self.declare_settings(MapFrameSettings).map_frame
        self.odom_frame = self.frames.odom_frame
        self.base_frame = self.declare_settings(MountSettings).base_frame
        self.odometry_child = self.fix_child = ""
        self.states, self.transforms = self.advertise(MAP_ODOMETRY), Transforms(self)
        self.transforms.advertise()
        self.listen(ODOMETRY, self.on_odometry, required=False, every=True)
        self.listen(MAP_POSE, self.on_fix, required=False, every=True, sparse=True)
        self.subscribe(MAP_POSE_CHILD, self.on_fix_child)
        self.subscribe(INITIAL_POSE, self.on_initial_pose)
        self.create_timer(TICK_S, lambda: self.attempt(self.on_tick))
        self.forget_stamps()

    def on_odometry(self, header: Header, motion: OdometrySample) -> None:
        variances = motion.twist_covariance.diagonal(), motion.covariance.diagonal()
        reading = OdometryReading(seconds(header), motion.pose, motion.twist, *variances)
        self.filter.add_odometry(reading)
        self.follow_restart()
        self.odom_frame = header.frame_id or self.frames.odom_frame
        self.odometry_child, self.odometry_stamp = motion.child_frame, seconds(header)
        self.heard_odometry_at = self.now()
        belief = self.filter.belief_at(seconds(header))
        self.report("tracking" if belief else "no_fix_yet")
        self.publish_state(header, belief)

    def on_fix(self, header: Header, fix: UncertainPose) -> None:
        self.check_frame(header, MAP_POSE.name)
        if self.fix_child and self.odometry_child.lstrip("/") not in ("", self.fix_child):
            raise InputError(
                f"the fixes are of {self.fix_child}, but the odometry is of {self.odometry_child}: "
                "publish the transform to the camera, or set base_frame and camera_mount"
            )
        verdict = self.filter.add_fix(seconds(header), fix.pose, fix.covariance)
        self.follow_restart()
        self.report(verdict.value, CAUSES.get(verdict, ""))
        self.may_coast = abs(self.now() - seconds(header)) < SAME_CLOCK_S
        if seconds(header) > self.odometry_stamp + SILENCE_S:
            self.publish_state(header, self.filter.belief_at(seconds(header)))

    def on_fix_child(self, _: Header, frame: String) -> None:
        self.fix_child = frame.data

    def on_initial_pose(self, header: Header, given: UncertainPose) -> None:
        self.check_frame(header, INITIAL_POSE.name)
        self.filter.set_pose(seconds(header) or self.now(), given.pose, given.covariance)
        self.begin_epoch()

    def on_tick(self) -> None:
        """Nav2 looks the transform up at the present time, so it is dated by the clock."""
        now, belief, map_from_odom = self.now(), self.filter.belief, self.filter.map_from_odom
        if self.frames.publish_tf and map_from_odom is not None:
            ahead = header_at(round(1e9 * (now + self.timing.transform_tolerance)), self.map_frame)
            self.transforms.publish(ahead, self.odom_frame, map_from_odom)
        is_alone = self.may_coast and now - self.heard_odometry_at > SILENCE_S
        if belief and is_alone and SILENCE_S < now - belief.stamp < LONGEST_COAST_S:
            self.publish_state(header_at(round(1e9 * now)), self.filter.belief_at(now))

    def publish_state(self, header: Header, belief: FilterState | None) -> None:
        if belief and seconds(header) > self.published_stamp:
            self.published_stamp = seconds(header)
            child = self.odometry_child or self.fix_child or self.base_frame
            pose = belief.map_from_base, belief.covariance
            state = OdometrySample(child, *pose, belief.velocity, belief.velocity_covariance)
            self.states.publish(in_frame(header, self.map_frame), state)

    def check_frame(self, header: Header, topic: str) -> None:
        if header.frame_id.lstrip("/") not in ("", self.map_frame):
            raise InputError(f"{topic} must be in {self.map_frame}, not {header.frame_id}")

    def now(self) -> float:
        return float(1e-9 * self.get_clock().now().nanoseconds)

    def reset(self) -> None:
        self.filter.reset()
        self.forget_stamps()

    def follow_restart(self) -> None:
        if self.filter.restarts != self.restarts:
            self.warn("a stamp is far behind the last odometry or fix: starting afresh")
            self.begin_epoch()
            self.forget_stamps()

    def forget_stamps(self) -> None:
        self.restarts = self.filter.restarts
        self.odometry_stamp = self.heard_odometry_at = self.published_stamp = -math.inf
        self.may_coast = False  # only a clock that the stamps agree with can say how far

    def resume_after_gap(self) -> None:
        """The filter coasts over a gap, and comes out of it as unsure as it should be."""
