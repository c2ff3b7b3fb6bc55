"""From `odometry` and `map_pose` to `odometry/map` and the transform from map to odom or base."""

import dataclasses
import math

from std_msgs.msg import Bool, Header, String

from feature_matching_ros.localization import navigation
from feature_matching_ros.localization.dead_reckoning import OdometryReading
from feature_matching_ros.localization.filter_settings import FilterSettings
from feature_matching_ros.localization.filter_state import FilterState
from feature_matching_ros.ros.messages.map_topics import (
    INITIAL_POSE,
    MAP_ODOMETRY,
    MAP_POSE,
    MAP_POSE_CHILD,
    MAP_POSE_IS_FUSED,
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
        self.fixes_are_fused = False
        self.states, self.transforms = self.advertise(MAP_ODOMETRY), Transforms(self)
        self.transforms.advertise()
        self.listen(ODOMETRY, self.on_odometry, required=False, every=True)
        self.listen(MAP_POSE, self.on_fix, required=False, every=True, sparse=True)
        self.subscribe(MAP_POSE_CHILD, self.on_fix_child)
        self.subscribe(MAP_POSE_IS_FUSED, self.on_fix_kind)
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
        self.heard_odometry_at = self.now_s()
        state = self.filter.belief_at(seconds(header))
        self.report("tracking" if state else "no_fix_yet")
        self.publish_state(header, state)

    def on_fix(self, header: Header, fix: UncertainPose) -> None:
        self.check_frame(header, MAP_POSE.name)
        if self.fix_child and self.odometry_child.lstrip("/") not in ("", self.fix_child):
            raise InputError(
                f"the fixes are of {self.fix_child}, but the odometry is of {self.odometry_child}: "
                "publish the transform to the camera, or set base_frame and camera_mount"
            )
        verdict = navigation.Verdict.APPLIED
        if self.fixes_are_fused:
            self.filter.add_fused_pose(seconds(header), fix.pose, fix.covariance)
        else:
            verdict = self.filter.add_fix(seconds(header), fix.pose, fix.covariance)
        self.follow_restart()
        self.report(verdict.value, CAUSES.get(verdict, ""))
        self.may_coast = abs(self.now_s() - seconds(header)) < SAME_CLOCK_S
        if seconds(header) > self.odometry_stamp + SILENCE_S:
            self.publish_state(header, self.filter.belief_at(seconds(header)))

    def on_fix_child(self, _: Header, frame: String) -> None:
        self.fix_child = frame.data

    def on_fix_kind(self, _: Header, is_fused: Bool) -> None:
        self.fixes_are_fused = is_fused.data

    def on_initial_pose(self, header: Header, given: UncertainPose) -> None:
        self.check_frame(header, INITIAL_POSE.name)
        self.filter.set_pose(seconds(header) or self.now_s(), given.pose, given.covariance)
        self.begin_epoch()

    def on_tick(self) -> None:
        now, state = self.now_s(), self.filter.belief
        if state is None:
            return
        is_alone = self.may_coast and now - self.heard_odometry_at > SILENCE_S
        if is_alone and SILENCE_S < now - state.stamp < LONGEST_COAST_S:
            self.publish_state(header_at(round(1e9 * now)), self.filter.belief_at(now))
        if self.frames.publish_tf:
            self.publish_transform(now, state)

    def publish_transform(self, now: float, state: FilterState) -> None:
        """Nav2 looks the transform up at the present time, so it is dated by the clock."""
        child, pose, stamp = self.odom_frame, self.filter.map_from_odom, now
        if self.odometry_stamp > -math.inf:
            stamp += self.timing.transform_tolerance
        elif self.count_publishers(self.resolve_topic_name(ODOMETRY.name)):
            self.warn("no transform yet: odometry has a publisher, but nothing has arrived on it")
        elif now - state.stamp < LONGEST_COAST_S or not self.may_coast:
            # The base moves, unlike odom, so its transform cannot be dated ahead.
            present = self.filter.belief_at(now) if self.may_coast else None
            child, pose = self.fix_child or self.base_frame, (present or state).map_from_base
        if pose is not None:
            self.transforms.publish(header_at(round(1e9 * stamp), self.map_frame), child, pose)

    def publish_state(self, header: Header, state: FilterState | None) -> None:
        if state and seconds(header) > self.published_stamp:
            self.published_stamp = seconds(header)
            child = self.odometry_child or self.fix_child or self.base_frame
            pose = state.map_from_base, state.covariance
            sample = OdometrySample(child, *pose, state.velocity, state.velocity_covariance)
            self.states.publish(in_frame(header, self.map_frame), sample)

    def check_frame(self, header: Header, topic: str) -> None:
        if header.frame_id.lstrip("/") not in ("", self.map_frame):
            raise InputError(f"{topic} must be in {self.map_frame}, not {header.frame_id}")

    def reset(self) -> None:
        self.filter.reset()
        self.forget_stamps()

    def follow_restart(self) -> None:
        if self.filter.restarts != self.restarts:
            self.warn("a stamp is far behind the last odometry or fix: restarting")
            self.begin_epoch()
            self.forget_stamps()

    def forget_stamps(self) -> None:
        self.restarts = self.filter.restarts
        self.odometry_stamp = self.heard_odometry_at = self.published_stamp = -math.inf
        self.may_coast = False  # only a clock that the stamps agree with can say how far

    def resume_after_gap(self) -> None:
        """The filter coasts over a gap, and comes out of it with an inflated covariance."""
