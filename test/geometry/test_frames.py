import numpy as np
import pytest

from feature_matching_ros.geometry.frames import FrameTree
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL, pose_from, rotation_from_rpy


def body(roll=0.0, pitch=0.0, yaw=0.0):
    return pose_from(rotation_from_rpy(roll, pitch, yaw), [1, 0.2, 1.5])


def test_a_lookup_goes_up_one_branch_and_down_another():
    tree = FrameTree()
    tree.add("/footprint", "/base_link", pose_from(np.eye(3), [0, 0, 0.5]))
    tree.add("footprint", "mast", body(yaw=1))
    tree.add("mast", "eye_optical", BODY_FROM_OPTICAL)
    expected = body(yaw=1) @ BODY_FROM_OPTICAL
    expected[2, 3] -= 0.5
    np.testing.assert_allclose(tree.lookup("base_link", "eye_optical"), expected, atol=1e-12)
    assert tree.lookup("base_link", "elsewhere") is None


def test_a_cycle_ends():
    tree = FrameTree()
    tree.add("a", "b", body())
    tree.add("b", "a", body())
    assert tree.lookup("base_link", "a") is None


@pytest.mark.parametrize("angles", [(0, 0, 0), (0, 0.6, 0), (0, -0.4, 3.1), (0.1, 1.3, 1.6)])
@pytest.mark.parametrize("names_a_body", [False, True])
def test_a_frame_that_does_not_say_what_it_is(angles, names_a_body):
    tree, optical = FrameTree(), body(*angles) @ BODY_FROM_OPTICAL
    tree.add("base_link", "cam0", body(*angles) if names_a_body else optical)
    mount = tree.mount("base_link", "cam0")
    np.testing.assert_allclose(mount.base_from_camera, optical, atol=1e-12)
    assert ("body frame" in mount.remark) == names_a_body


def test_an_optical_frame_may_look_at_the_ceiling():
    tree = FrameTree()
    tree.add("base_link", "up_optical_frame", body())
    np.testing.assert_array_equal(
        tree.mount("base_link", "up_optical_frame").base_from_camera, body()
    )


@pytest.mark.parametrize(
    ("image_frame", "name"),
    [
        ("left_optical_frame", "left_frame"),
        ("cam0", "cam0_body"),
        ("", "camera_body"),
        ("base_link_optical", "base_link_body"),
    ],
)
def test_without_a_transform_the_base_is_never_claimed(image_frame, name):
    mount = FrameTree().mount("base_link", image_frame)
    assert (mount.frame, mount.is_known) == (name, False) and "no transform" in mount.remark


ANY_MOUNTS = [(0, 90, 0), (180, 0, 0), (90, 0, 0), (-90, 0, 0), (0, -90, 0), (90, 30, 180)]


@pytest.mark.parametrize("degrees", ANY_MOUNTS)
@pytest.mark.parametrize("frame", ["camera_link", "rover/camera_link/sensor", "rgb_frame"])
def test_a_body_frame_is_known_by_its_name_or_its_optical_child(degrees, frame):
    tree, pose = FrameTree(), body(*np.radians(degrees))
    tree.add("base_link", frame, pose)
    if frame == "rgb_frame":
        tree.add(frame, "rgb_optical_frame", BODY_FROM_OPTICAL)
    mount = tree.mount("base_link", frame)
    np.testing.assert_allclose(mount.base_from_camera, pose @ BODY_FROM_OPTICAL, atol=1e-12)


@pytest.mark.parametrize("angles", [(0, 0, 0), (0.05, 0.3, 0.1), (0, 0.2, np.pi)])
def test_a_link_that_is_posed_as_an_optical_frame_is_one(angles):
    tree = FrameTree({"camera_link": ("base_link", optical := body(*angles) @ BODY_FROM_OPTICAL)})
    np.testing.assert_allclose(tree.mount("base_link", "camera_link").base_from_camera, optical)


@pytest.mark.parametrize(
    ("base", "image", "found"),
    [
        ("/a/base_link", "/a/eye_optical", "a/base_link"),
        ("base_link", "b/eye_optical", "b/base_link"),
        ("a/base_link", "eye_optical", "a/base_link"),
        ("base_link", "eye_optical", None),  # it could be either robot's
    ],
)
def test_names_with_a_slash_or_a_prefix(base, image, found):
    tree = FrameTree()
    for robot, yaw in (("a", 1), ("b", 2)):
        tree.add("map", f"{robot}/base_link", body(pitch=yaw))
        tree.add(f"/{robot}/base_link", f"/{robot}/eye_optical", body(yaw=yaw))
    mount = tree.mount(base, image)
    assert mount.is_known == bool(found)
    if found:
        assert mount.frame == found
        np.testing.assert_allclose(mount.base_from_camera, body(yaw=" ab".index(found[0])))


def test_a_joint_is_placed_at_the_stamp():
    tree = FrameTree()
    for stamp in (10.0, 10.2, 10.1, 10.3):
        tree.add("base_link", "head", body(yaw=stamp - 10), stamp)
    for stamp, yaw in ((10.04, 0.04), (10.25, 0.25), (10.35, 0.35), (11.5, 0.3), (None, 0.3)):
        np.testing.assert_allclose(
            tree.lookup("base_link", "head", stamp), body(yaw=yaw), atol=1e-9
        )
    tree.add("base_link", "head", body(yaw=2), 1.0)  # a bag has looped
    np.testing.assert_allclose(tree.lookup("base_link", "head", 1.0), body(yaw=2), atol=1e-9)
