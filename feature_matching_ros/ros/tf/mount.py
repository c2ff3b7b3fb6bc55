"""A node's use of TF: the camera's mount, and the one transform that the node may publish."""

import collections
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Collection

import numpy as np
from rclpy.publisher import Publisher
from std_msgs.msg import Header

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.frames import MAX_FRAMES, CameraMount, FrameTree
from feature_matching_ros.ros.messages.pose_topics import (
    CAMERA_MOUNT,
    TF,
    TF_STATIC,
    Transform,
    read_transforms,
)
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.inputs import Input
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting

TF_DEPTH = 100
TF_STATIC_DEPTH = 100
NO_ROTATION = np.eye(4)
JOINT_WAIT_S = 0.05  # for the transform of a moving joint, which may come after the image
POLL_S = 0.002


@dataclasses.dataclass(frozen=True)
class MountSettings(Settings):
    base_frame: str = setting("base_link", "The vehicle's frame: x forward, z up.", live=False)
    camera_mount: tuple[float, ...] = setting(
        (),
        "x, y, z, roll, pitch, yaw of the camera's body frame in `base_frame`, in metres and "
        "radians. Empty: take it from TF.",
        live=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "base_frame", self.base_frame.lstrip("/"))
        mount = self.camera_mount
        if len(mount) not in (0, 6) or not all(map(math.isfinite, mount)):
            raise InputError(f"camera_mount must be x, y, z, roll, pitch, yaw, not {list(mount)}")


@dataclasses.dataclass(frozen=True)
class OdometryFrameSettings(Settings):
    odom_frame: str = setting("odom", "The frame in which the odometry is smooth.", live=False)
    publish_tf: bool = setting(
        True, "Whether to publish the node's transform on `/tf`. Turn it off if an EKF does."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "odom_frame", self.odom_frame.lstrip("/"))


class Transforms:
    """What others publish on `/tf` and `/tf_static`, where `tf2_msgs` is installed.

    A robot's `/tf` is busy. It never wakes the node, and only the frames that matter are decoded.
    With `when`, the node subscribes to `/tf` only while that holds.
    """

    def __init__(self, node: PerceptionNode, when: Callable[[], bool] | None = None) -> None:
        self.tree = FrameTree()
        self.changes = 0
        self.wanted: set[str] = set()  # the frames whose parents are sought on /tf
        self.moving: set[str] = set()  # those that were found there
        self._node = node
        self._sent: collections.deque[bytes] = collections.deque(maxlen=2 * TF_DEPTH)
        self._publisher: Publisher | None = None
        self._static = Input(node, [node.source_of(TF_STATIC)], depth=TF_STATIC_DEPTH, latched=True)
        self._moving = Input(
            node, [node.source_of(TF)], depth=TF_DEPTH, best_effort=True, when=when
        )
        if TF.message_type is not None:
            node.inputs += [self._static, self._moving]
            node.checks += [self.read_static, self.read_moving]

    def read_static(self) -> None:
        for message in self._static.take():
            self._node.attempt(functools.partial(self._add, message, None))

    def read_moving(self) -> None:
        for message in self._moving.take() if self.wanted else ():
            # The middleware may pad our own message to a multiple of four bytes.
            if not any(map(message.startswith, reversed(self._sent))):
                self._node.attempt(functools.partial(self._add, message, self.wanted))

    def advertise(self) -> None:
        """Call in the node's constructor if it will `publish`."""
        self._publisher = self._node.advertise(TF).publisher

    def publish(self, header: Header, child: str, parent_from_child: np.ndarray) -> None:
        """The parent is the header's frame. A child that has a parent is never given a second."""
        if self._publisher is None:
            return
        self.want([child])
        if (other := self.tree.parent_of(child)) is not None:
            self._node.warn(
                f"not publishing {header.frame_id} -> {child} on /tf, since another node publishes "
                f"{other} -> {child}: set publish_tf to false, or base_frame to the robot's root"
            )
            return
        message = TF.encode(header, [Transform(header.frame_id, child, parent_from_child)])
        self._sent.append(message)
        self._publisher.publish(message)

    def want(self, frames: Collection[str]) -> None:
        """Seeks these frames' parents from now on, and in the messages that are waiting."""
        if not self.wanted.issuperset(frames) and len(self.wanted) < MAX_FRAMES:
            self.wanted.update(frames)
            self.read_moving()

    def follow(self, one: str, other: str) -> set[str]:
        """Seeks the links between two frames, and returns the frames of those that move."""
        known = None
        while known != (frames := self.tree.between(*self.tree.with_prefix(one, other))):
            self.want(known := frames)
        return self.moving & frames

    def catch_up(self, frames: set[str], stamp: float) -> None:
        """Reads `/tf`, and waits briefly for those of these frames that are in motion."""
        self.read_moving()
        deadline = time.monotonic() + JOINT_WAIT_S
        while self.tree.lags(frames, stamp) and time.monotonic() < deadline:
            time.sleep(POLL_S)
            self.read_moving()

    def _add(self, message: bytes, children: set[str] | None) -> None:
        try:
            transforms = read_transforms(message, children)
        except InputError as error:
            raise InputError(f"a transform is skipped: {error}") from error
        for transform in transforms:
            stamp = transform.stamp if children else None
            self.tree.add(transform.parent, transform.child, transform.parent_from_child, stamp)
            self.changes += 1
            if children:
                self.moving.add(transform.child)


class Mount:
    """The camera's pose on the vehicle. The node lists `MountSettings` in its SETTINGS.

    It comes from the parameter `camera_mount`, or else from the topic of that name, or from TF.
    """

    def __init__(
        self, node: PerceptionNode, required: bool = True, when: Callable[[], bool] | None = None
    ) -> None:
        """With `required`, an unknown mount gives a warning. `when` is as for `Transforms`."""
        self.settings = node.declare_settings(MountSettings)
        self.transforms = Transforms(node, when)
        self._node, self._required = node, required
        self._topic = Input(node, [node.source_of(CAMERA_MOUNT)], depth=1, latched=True)
        self._published: Transform | None = None
        self._mount: CameraMount | None = None
        self._asked: tuple[object, ...] = ()
        self._joints: set[str] = set()  # the frames that move, as on a pan-tilt head
        node.inputs.append(self._topic)
        node.checks.append(self._warn_of_mount)

    def of(self, image_frame: str, optical_from_rectified: np.ndarray = NO_ROTATION) -> CameraMount:
        """The mount of the rectified camera, at the stamp of the node's present frame.

        It stays the same object until something changes.
        """
        self.transforms.read_static()
        for message in self._topic.take():
            self._asked, self._published = (), CAMERA_MOUNT.decode(message)[1]
        stamp = self._node.frame_stamp if self._joints else None
        if stamp is not None:
            self.transforms.catch_up(self._joints, stamp)
        asked = image_frame, self.transforms.changes, optical_from_rectified.tobytes(), stamp
        if self._mount is None or asked != self._asked:
            self._asked, found = asked, self._find(image_frame)
            rectified = found.base_from_camera @ optical_from_rectified
            mount = dataclasses.replace(found, base_from_camera=rectified)
            if self._mount is None or not mount.equals(self._mount):
                self._mount = mount
        return self._mount

    def _find(self, image_frame: str) -> CameraMount:
        base_frame, numbers = self.settings.base_frame, self.settings.camera_mount
        if numbers:
            return CameraMount(base_frame, poses.base_from_optical(numbers), True)
        if self._published:
            self._joints = set()
            frame = self._published.parent or base_frame
            return CameraMount(frame, self._published.parent_from_child, True)
        self._joints = self.transforms.follow(base_frame, image_frame)
        return self.transforms.tree.mount(base_frame, image_frame, self._node.frame_stamp)

    def _warn_of_mount(self) -> None:
        if self._mount and self._mount.remark and (self._required or self._mount.is_known):
            self._node.warn(self._mount.remark)
