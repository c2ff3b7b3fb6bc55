"""SE(3) on whole arrays: poses are (n, 4, 4), and twists (n, 6) with the translation first."""

import numpy as np


def inverse(poses: np.ndarray) -> np.ndarray:
    inverted = poses.copy()
    inverted[:, :3, :3] = poses[:, :3, :3].transpose(0, 2, 1)
    inverted[:, :3, 3] = -np.einsum("nji,nj->ni", poses[:, :3, :3], poses[:, :3, 3])
    return inverted


def between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`first_from_second`, given both in one frame."""
    return inverse(first) @ second


def adjoint(a_from_b: np.ndarray) -> np.ndarray:
    """The (n, 6, 6) matrices that carry twists from frames b to frames a."""
    matrices = np.zeros((len(a_from_b), 6, 6))
    matrices[:, :3, :3] = matrices[:, 3:, 3:] = a_from_b[:, :3, :3]
    matrices[:, :3, 3:] = _skew(a_from_b[:, :3, 3]) @ a_from_b[:, :3, :3]
    return matrices


def exp(twists: np.ndarray) -> np.ndarray:
    angles = np.linalg.norm(twists[:, 3:], axis=1).clip(1e-4)[:, None, None]
    cross = _skew(twists[:, 3:])
    squared, sine, versine = cross @ cross, np.sin(angles) / angles, 2 * np.sin(angles / 2) ** 2
    poses = np.zeros((len(twists), 4, 4))
    poses[:, :3, :3] = np.eye(3) + sine * cross + versine / angles**2 * squared
    left_jacobians = np.eye(3) + (versine * cross + (1 - sine) * squared) / angles**2
    poses[:, :3, 3], poses[:, 3, 3] = np.einsum("nij,nj->ni", left_jacobians, twists[:, :3]), 1
    return poses


def error(poses: np.ndarray) -> np.ndarray:
    """Each pose's translation and rotation vector: near the identity, that is its logarithm."""
    sines = (poses[:, (2, 0, 1), (1, 2, 0)] - poses[:, (1, 2, 0), (2, 0, 1)]) / 2
    sines[:, 0] += 1e-20  # half a turn has no sine, but must not look like no turn
    lengths = np.linalg.norm(sines, axis=1)
    angles = np.arctan2(lengths, (np.einsum("nii->n", poses) - 2) / 2)
    return np.hstack([poses[:, :3, 3], sines * (angles / lengths)[:, None]])


def _skew(vectors: np.ndarray) -> np.ndarray:
    matrices = np.zeros((len(vectors), 3, 3))
    matrices[:, (2, 0, 1), (1, 2, 0)], matrices[:, (1, 2, 0), (2, 0, 1)] = vectors, -vectors
    return matrices
