"""The tree of frames, and where a camera sits in it. This module does not need ROS."""

import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from feature_matching_ros.geometry import poses

MAX_FRAMES = 10_000


@dataclasses.dataclass(frozen=True)
class CameraMount:
    frame: str  # the base frame; or the camera's own body frame, where the mount is unknown
    base_from_camera: np.ndarray  # 4x4, of the optical frame
    is_known: bool
    remark: str = ""  # what the user should be told

    def equals(self, other: "CameraMount") -> bool:
        is_alike = (self.frame, self.remark) == (other.frame, other.remark)
        return is_alike and np.array_equal(self.base_from_camera, other.base_from_camera)


class FrameTree:
    """The latest transform of each frame from its parent."""

    def __init__(self, links: Mapping[str, tuple[str, np.ndarray]] | None = None) -> None:
        """`links` has each child frame's parent, and its pose there."""
        self._links: dict[str, tuple[str, np.ndarray]] = {}
        for child, (parent, parent_from_child) in (links or {}).items():
            self.add(parent, child, parent_from_child)

    def add(self, parent: str, child: str, parent_from_child: np.ndarray) -> None:
        if child in self._links or len(self._links) < MAX_FRAMES:
            self._links[child.lstrip("/")] = parent.lstrip("/"), parent_from_child

    def parent_of(self, frame: str) -> str | None:
        return self._links[frame][0] if frame in self._links else None

    def lookup(self, target: str, source: str) -> np.ndarray | None:
        """`target_from_source`, or None if the two are not connected."""
        above_target = self._ancestors(target)
        for ancestor, ancestor_from_source in self._ancestors(source).items():
            if ancestor in above_target:
                return poses.inverse(above_target[ancestor]) @ ancestor_from_source
        return None

    def between(self, one: str, other: str) -> set[str]:
        """The frames whose links to their parents join these two, or may yet do so."""
        return self._ancestors(one).keys() ^ self._ancestors(other.lstrip("/")).keys()

    def mount(self, base_frame: str, image_frame: str) -> CameraMount:
        """Where the camera whose images name `image_frame` sits."""
        image_frame = image_frame.lstrip("/")
        base_from_frame = self.lookup(base_frame, image_frame)
        if base_from_frame is None:
            body_frame = _body_frame_name(image_frame, base_frame)
            remark = (
                f"no transform from {image_frame or 'the images, which name no frame,'} to "
                f"{base_frame}: results are in {body_frame}; publish one or set camera_mount"
            )
            return CameraMount(body_frame, poses.BODY_FROM_OPTICAL, False, remark)
        if "optical" in image_frame.lower() or not _stands_like_a_body(base_from_frame):
            return CameraMount(base_frame, base_from_frame, True)
        remark = (
            f"the images name {image_frame}, whose z points up: taking it as a body frame, with x "
            "along the lens; if it is an optical frame, put 'optical' in its name"
        )
        return CameraMount(base_frame, base_from_frame @ poses.BODY_FROM_OPTICAL, True, remark)

    def _ancestors(self, frame: str) -> dict[str, np.ndarray]:
        """`ancestor_from_frame` for the frame itself and each above it, nearest first."""
        found, pose = {}, np.eye(4)
        while frame not in found:
            found[frame] = pose
            if frame in self._links:
                frame, parent_from_child = self._links[frame]
                pose = parent_from_child @ pose
        return found


def _stands_like_a_body(base_from_frame: np.ndarray) -> bool:
    """A body frame's y is about level, with z upwards. An upright optical frame's y points down."""
    _, y_up, z_up = base_from_frame[2, :3]
    return bool(z_up > max(0.1, 2 * abs(y_up)))


def _body_frame_name(image_frame: str, base_frame: str) -> str:
    """Drivers call the body frame of `left_optical_frame` `left_frame`."""
    name = re.sub("_optical", "", image_frame, flags=re.IGNORECASE)
    return f"{name or 'camera'}_body" if name in (image_frame, base_frame, "") else name
