"""The TF tree, and where a camera is mounted in it. This module does not need ROS."""

import bisect
import dataclasses
import math
import re
from collections.abc import Mapping

import numpy as np

from feature_matching_ros.geometry import poses

MAX_FRAMES = 10_000
HISTORY_S = 2.0  # of each moving link
MAX_SAMPLES = 2000
MAX_TILT_RAD = math.pi / 4
_LINK_NAME = re.compile(r"(^|[_/:])link($|[_/:\d])", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class CameraMount:
    frame: str  # the base frame; or the camera's own body frame, where the mount is unknown
    base_from_camera: np.ndarray  # 4x4, of the optical frame
    is_known: bool
    remark: str = ""  # what the user should be told

    def equals(self, other: "CameraMount") -> bool:
        is_alike = (self.frame, self.remark) == (other.frame, other.remark)
        return is_alike and np.array_equal(self.base_from_camera, other.base_from_camera)


class _Link:
    """A frame's recent poses in its parent, oldest first."""

    def __init__(self, parent: str) -> None:
        self.parent = parent
        self.stamps: list[float] = []
        self.poses: list[np.ndarray] = []

    def add(self, stamp: float | None, pose: np.ndarray) -> None:
        if stamp is None or not self.stamps or abs(stamp - self.stamps[-1]) > HISTORY_S:
            self.stamps, self.poses = [-math.inf if stamp is None else stamp], [pose]
            return
        first, end = bisect.bisect_left(self.stamps, stamp), bisect.bisect(self.stamps, stamp)
        self.stamps[first:end], self.poses[first:end] = [stamp], [pose]
        while len(self.stamps) > MAX_SAMPLES or self.stamps[0] < self.stamps[-1] - HISTORY_S:
            del self.stamps[0], self.poses[0]

    def is_moving(self) -> bool:
        return len(self.poses) > 1 and not np.array_equal(self.poses[-2], self.poses[-1])

    def at(self, stamp: float | None) -> np.ndarray:
        """Interpolates, and extrapolates by up to one period. A far-off stamp gets the latest."""
        if stamp is None or len(self.stamps) < 2 or abs(stamp - self.stamps[-1]) > 2 * HISTORY_S:
            return self.poses[-1]
        after = min(max(bisect.bisect_left(self.stamps, stamp), 1), len(self.stamps) - 1)
        start, end = self.stamps[after - 1 : after + 1]
        first, second = self.poses[after - 1 : after + 1]
        share = max((stamp - start) / (end - start), 0.0)
        if share > 3 or np.array_equal(first, second):  # a publisher that fell silent has stopped
            return second
        return first @ poses.exp(min(share, 2.0) * poses.log(poses.inverse(first) @ second))


class FrameTree:
    """The transform of each frame from its parent. A leading slash in a name means nothing.

    Poses are 4x4 matrices in metres. Stamps are in seconds; None asks for the latest transforms.
    """

    def __init__(self, links: Mapping[str, tuple[str, np.ndarray]] | None = None) -> None:
        """`links` has each child frame's parent, and its pose there."""
        self._links: dict[str, _Link] = {}
        for child, (parent, parent_from_child) in (links or {}).items():
            self.add(parent, child, parent_from_child)

    def add(
        self, parent: str, child: str, parent_from_child: np.ndarray, stamp: float | None = None
    ) -> None:
        """Without a stamp the link is static."""
        parent, child = parent.lstrip("/"), child.lstrip("/")
        if child in self._links or len(self._links) < MAX_FRAMES:
            if self.parent_of(child) != parent:
                self._links[child] = _Link(parent)
            self._links[child].add(stamp, parent_from_child)

    def parent_of(self, frame: str) -> str | None:
        link = self._links.get(frame.lstrip("/"))
        return link.parent if link else None

    def lookup(self, target: str, source: str, stamp: float | None = None) -> np.ndarray | None:
        """`target_from_source`, or None if the two are not connected."""
        above_target, above_source = self._ancestors(target), self._ancestors(source)
        common = next((frame for frame in above_source if frame in above_target), None)
        if common is None:
            return None
        common_from_target, common_from_source = (
            self._chained(frames[: frames.index(common)], stamp)
            for frames in (above_target, above_source)
        )
        return poses.inverse(common_from_target) @ common_from_source

    def between(self, one: str, other: str) -> set[str]:
        """The frames whose links to their parents join these two, or may yet do so."""
        return set(self._ancestors(one)) ^ set(self._ancestors(other))

    def lags(self, frames: set[str], stamp: float) -> bool:
        """Whether one of these frames is in motion, and its transform at `stamp` is yet to come."""
        links = (self._links[frame] for frame in frames if frame in self._links)
        return any(link.is_moving() and 0 < stamp - link.stamps[-1] < HISTORY_S for link in links)

    def with_prefix(self, one: str, other: str) -> tuple[str, str]:
        """The names under which TF connects two frames, as `robot1/base_link` for `base_link`.

        They are unchanged if they are connected already, or unless exactly one prefix does that.
        """
        names = one.lstrip("/"), other.lstrip("/")
        if self._are_connected(*names):
            return names
        frames = {*self._links, *(link.parent for link in self._links.values())}
        prefixes = {f.removesuffix(n) for f in frames for n in names if n and f.endswith(f"/{n}")}
        connected = set()
        for prefix in prefixes:
            first, second = (prefix + name if prefix + name in frames else name for name in names)
            if self._are_connected(first, second):
                connected.add((first, second))
        if len(connected) > 1:  # several robots in one map: take the one that is named already
            connected = {pair for pair in connected if len({_prefix(name) for name in pair}) == 1}
        return connected.pop() if len(connected) == 1 else names

    def mount(self, base_frame: str, image_frame: str, stamp: float | None = None) -> CameraMount:
        """The pose of the camera whose images name `image_frame`."""
        given = base_frame.lstrip("/"), image_frame.lstrip("/")
        base_frame, image_frame = self.with_prefix(*given)
        base_from_frame = self.lookup(base_frame, image_frame, stamp)
        if base_from_frame is None:
            body_frame = _body_frame_name(image_frame, base_frame)
            remark = (
                f"no transform from {image_frame or 'the images, which name no frame,'} to "
                f"{base_frame}: results are in {body_frame}; publish one or set camera_mount"
            )
            return CameraMount(body_frame, poses.BODY_FROM_OPTICAL, False, remark)
        remarks = [
            f"TF has no {name} here: using {prefixed}"
            for name, prefixed in zip(given, (base_frame, image_frame), strict=True)
            if name != prefixed
        ]
        if self.is_body_frame(image_frame, base_from_frame):
            base_from_frame = base_from_frame @ poses.BODY_FROM_OPTICAL
            remarks.append(
                f"the images name {image_frame}: taking it as a body frame, with x along the "
                "lens; if it is an optical frame, put 'optical' in its name"
            )
        return CameraMount(base_frame, base_from_frame, True, "; ".join(remarks))

    def is_body_frame(self, frame: str, base_from_frame: np.ndarray | None = None) -> bool:
        """Whether the camera looks along the x of the frame that its images name, and not its z.

        The pose alone cannot tell: a body frame that looks down is also an optical frame in
        portrait. So the names of REP 103 and the frame's neighbours in the tree come first.
        """
        if "optical" in frame.lower():
            return False
        if any(link.parent == frame and _is_optical_joint(link) for link in self._links.values()):
            return True
        if frame in self._links and _is_optical_joint(self._links[frame]):
            return False
        if base_from_frame is None:
            return bool(_LINK_NAME.search(frame))
        (_, _, z_forward), (_, y_up, z_up) = base_from_frame[[0, 2], :3]
        if _LINK_NAME.search(frame):  # unless, as an optical frame, it is upright and lengthwise
            x_up = base_from_frame[2, 0]
            return not (-y_up > 2 * abs(x_up) and abs(z_forward) > 0.5)
        return bool(z_up > max(0.1, 2 * abs(y_up)))  # an upright optical frame's y points down

    def _ancestors(self, frame: str) -> list[str]:
        """The frame itself and each above it, nearest first."""
        found: dict[str, None] = {}
        frame = frame.lstrip("/")
        while frame not in found:
            found[frame] = None
            frame = self._links[frame].parent if frame in self._links else frame
        return list(found)

    def _are_connected(self, one: str, other: str) -> bool:
        return not set(self._ancestors(one)).isdisjoint(self._ancestors(other))

    def _chained(self, frames: list[str], stamp: float | None) -> np.ndarray:
        """The pose of the first of these frames in the parent of the last."""
        pose = np.eye(4)
        for frame in frames:
            pose = self._links[frame].at(stamp) @ pose
        return pose


def can_level(up: np.ndarray, mount: CameraMount) -> bool:
    """Whether gravity is plausible. `up` (3,) is a unit vector in the camera's frame.

    No vehicle starts as steeply as a wrong IMU mount suggests, but a bare camera may face any way.
    """
    return not mount.is_known or bool(mount.base_from_camera[2, :3] @ up > math.cos(MAX_TILT_RAD))


def levelled(up: np.ndarray) -> np.ndarray:
    """The 4x4 pose, with no yaw, of a base in whose frame `up` (3,) points against gravity."""
    x, y, z = up
    roll, pitch = math.atan2(y, z), math.atan2(-x, math.hypot(y, z))
    return poses.pose_from(poses.rotation_from_rpy(roll, pitch, 0.0), 0)


def _is_optical_joint(link: _Link) -> bool:
    """Whether the link is the rotation from a camera's body frame to its optical frame."""
    return bool(np.allclose(link.poses[-1][:3, :3], poses.BODY_FROM_OPTICAL[:3, :3], atol=0.01))


def _prefix(frame: str) -> str:
    return frame.rpartition("/")[0]


def _body_frame_name(image_frame: str, base_frame: str) -> str:
    """Drivers call the body frame of `left_optical_frame` `left_frame`."""
    name = re.sub("_optical", "", image_frame, flags=re.IGNORECASE)
    return f"{name or 'camera'}_body" if name in (image_frame, base_frame, "") else name
