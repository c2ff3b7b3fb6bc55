import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from feature_matching_ros.evaluation import absolute_trajectory_error
from feature_matching_ros.evaluation.drift import drift
from feature_matching_ros.evaluation.truth import interpolated_poses
from feature_matching_ros.geometry import poses

MILLISECOND = 10**6


def random_walk(count, seed=0, step=0.3):
    walk = [np.eye(4)]
    for twist in np.random.default_rng(seed).normal(0, step, (count - 1, 6)):
        walk.append(walk[-1] @ poses.exp(twist))
    return np.array(walk)


@pytest.mark.parametrize("seed", range(5))
def test_the_ate_is_that_of_scipys_alignment_whatever_the_fixed_frames(seed):
    truth, estimate = random_walk(50, seed), random_walk(50, seed + 10)
    true, ours = (each[:, :3, 3] - each[:, :3, 3].mean(axis=0) for each in (truth, estimate))
    expected_m = Rotation.align_vectors(true, ours)[1] / np.sqrt(50)
    assert absolute_trajectory_error(truth[7] @ estimate, truth) == pytest.approx(expected_m)


def test_the_ate_forgives_neither_a_scale_nor_a_mirror_image():
    truth = random_walk(50)
    assert absolute_trajectory_error(truth[9] @ truth, truth) < 1e-9
    for factors in ((1.1, 1.1, 1.1), (1, 1, -1)):
        assert absolute_trajectory_error(np.diag([*factors, 1]) @ truth, truth) > 0.1


def test_frames_without_a_truth_are_left_out_of_both_scores():
    truth = np.array([poses.pose_from(np.eye(3), (0, 0, z)) for z in range(130)])
    estimate = np.diag([1, 1, 1.02, 1]) @ truth @ np.diag([1, 1, 1 / 1.02, 1])
    truth[:10] = np.nan
    assert drift(estimate, truth).translation_percent == pytest.approx(2)
    assert absolute_trajectory_error(estimate, truth) == pytest.approx(0.02 * np.std(range(120)))
    assert absolute_trajectory_error(estimate[:12], truth) is drift(estimate[:11], truth) is None


def test_the_truth_is_interpolated_but_not_over_a_gap_or_beyond_its_ends():
    stamps_ms = np.r_[0:500:10, 1000:1500:10]
    truth = random_walk(100, step=0.02)
    wanted_ms = np.array([-5, -1, 0, 123, 490, 700, 1005, 1491, 1600])
    start_ns = 1_700_000_000 * 10**9
    found = interpolated_poses(
        start_ns + stamps_ms * MILLISECOND, truth, start_ns + wanted_ms * MILLISECOND
    )
    is_known = np.isfinite(found).all(axis=(1, 2))
    assert wanted_ms[~is_known].tolist() == [-5, 700, 1600]
    known_ms = wanted_ms[is_known].clip(0, 1490)
    rotations = Slerp(stamps_ms, Rotation.from_matrix(truth[:, :3, :3]))(known_ms).as_matrix()
    positions = [np.interp(known_ms, stamps_ms, axis) for axis in truth[:, :3, 3].T]
    np.testing.assert_allclose(found[is_known, :3, :3], rotations, atol=1e-5)
    np.testing.assert_allclose(found[is_known, :3, 3], np.transpose(positions), atol=1e-9)
