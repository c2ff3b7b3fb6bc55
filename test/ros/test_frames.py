import numpy as np
import pytest

from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL, pose_from, rotation_from_rpy
from feature_matching_ros.ros.tf.frames import FrameTree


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
