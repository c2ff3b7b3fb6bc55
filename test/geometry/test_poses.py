import numpy as np
import pytest
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.support.errors import InputError


@pytest.mark.parametrize("angle", [0, 1e-7, 1e-3, 1.0, 3.14])
def test_rotations_and_twists_agree_with_scipy(angle):
    random = np.random.default_rng(0)
    for _ in range(20):
        twist, other = random.normal(size=(2, 6))
        twist[3:] *= angle / np.linalg.norm(twist[3:])
        generator = poses.pose_from(poses.skew(twist[3:]), twist[:3]) - np.diag([0, 0, 0, 1])
        pose = poses.exp(twist)
        np.testing.assert_allclose(pose, expm(generator), atol=1e-9)
        np.testing.assert_allclose(poses.log(pose), twist, atol=1e-9)
        np.testing.assert_allclose(
            poses.quaternion(pose), Rotation.from_rotvec(twist[3:]).as_quat()
        )
        carried = poses.exp(poses.adjoint(pose) @ other)
        np.testing.assert_allclose(
            carried, pose @ poses.exp(other) @ poses.inverse(pose), atol=1e-9
        )
        by_scipy = Rotation.from_euler("xyz", other[3:]).as_matrix()
        np.testing.assert_allclose(poses.rotation_from_rpy(*other[3:]), by_scipy, atol=1e-12)


def test_the_baseline_is_the_difference_of_the_projections():
    camera = Camera(700, 710, 600, 180, 0.5, 3.0)
    left, right = camera.projections()
    assert Camera.from_projections(left, right) == camera
    left[0, 3], right[0, 3] = 350, 0
    assert Camera.from_projections(left, right) == camera


@pytest.mark.parametrize(
    ("left_scale", "right_shift", "cause"),
    [(0, -350, "not calibrated"), (1, 0, "zero"), (1, 350, "swapped"), (1, -84e3, "millimetres")],
)
def test_a_calibration_that_cannot_be_right_is_named(left_scale, right_shift, cause):
    left, right = Camera(700, 700, 600, 180).projections()
    right[0, 3] = right_shift
    with pytest.raises(InputError, match=cause):
        Camera.from_projections(left * left_scale, right)


@pytest.mark.parametrize("numbers", [(1e-300, 1, 0, 0), (1, 1e308, 0, 0), (1, 1, np.nan, 0)])
def test_a_camera_of_absurd_numbers_is_refused(numbers):
    with pytest.raises(InputError, match="not calibrated"):
        Camera(*numbers)
