"""Pose-graph optimisation on SE(3): Gauss-Newton with sparse LU, and robust loop edges."""

import dataclasses
import enum
import functools
from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from feature_matching_ros.geometry import poses
from feature_matching_ros.optimization import pose_arrays
from feature_matching_ros.support.errors import InputError

OUTLIER_CHI_SQUARED = 60.0  # of 6 degrees of freedom: far beyond chance, as edges are not exact
_CAUCHY_CHI_SQUARED = 16.0  # where a robust edge has half of its weight
_OUTLIER_WEIGHT = 1e-12  # not zero, so that a node that hangs on one edge stays determined
_TILT_SIGMA_RAD = 0.01  # of one measurement of gravity's direction
_MAX_ITERATIONS = 20
_CONVERGED_CHI_SQUARED = 1e-4  # per node: the gain that one more step promises
_LEAST_PROGRESS = 0.25  # a step over this share of the one before renews the Hessian
_TINY_ANGLE_RAD = 1e-4


@dataclasses.dataclass(frozen=True, eq=False)
class RelativePose:
    """A measured `first_from_second`."""

    pose: np.ndarray  # 4x4
    covariance: np.ndarray  # 6x6, of a twist in the second frame: metres, then radians

    def __matmul__(self, other: "RelativePose") -> "RelativePose":
        adjoint = poses.adjoint(poses.inverse(other.pose))
        covariance = adjoint @ self.covariance @ adjoint.T + other.covariance
        return RelativePose(self.pose @ other.pose, covariance)

    def inverse(self) -> "RelativePose":
        adjoint = poses.adjoint(self.pose)
        return RelativePose(poses.inverse(self.pose), adjoint @ self.covariance @ adjoint.T)

    def fused(self, other: "RelativePose") -> "RelativePose":
        """The best estimate from two independent measurements of one pose."""
        gain = np.linalg.solve(self.covariance + other.covariance, self.covariance).T
        step = gain @ poses.log(poses.inverse(self.pose) @ other.pose)
        return RelativePose(self.pose @ poses.exp(step), self.covariance - gain @ self.covariance)

    def chi_squared(self, other: "RelativePose") -> float:
        """The squared Mahalanobis distance between two independent measurements."""
        error = poses.log(poses.inverse(self.pose) @ other.pose)
        return float(error @ np.linalg.solve(self.covariance + other.covariance, error))


class EdgeKind(enum.IntEnum):
    """All kinds but odometry may be wrong, and get a robust loss. Map files store the numbers."""

    ODOMETRY = 0
    GAP = 1  # a guess across a short loss of the odometry
    COVISIBILITY = 2  # between keyframes that are near each other in the graph
    LOOP = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Edge:
    first: int
    second: int
    measurement: RelativePose
    kind: EdgeKind = EdgeKind.ODOMETRY

    @functools.cached_property
    def variance(self) -> float:
        """One figure by which to compare edges."""
        return float(self.measurement.covariance.trace())


class PoseGraph:
    """Nodes are `map_from_node` poses. A connected part with no fixed node keeps its first."""

    def __init__(self) -> None:
        self.edges: list[Edge] = []
        self._poses = np.empty((64, 4, 4))
        self._is_fixed: list[bool] = []
        self._ups: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._is_fixed)

    @property
    def poses(self) -> np.ndarray:
        """(n, 4, 4), writable."""
        return self._poses[: len(self)]

    def add_node(
        self, pose: np.ndarray, is_fixed: bool = False, up: np.ndarray | None = None
    ) -> int:
        """Returns its index. `up` is a unit vector against gravity, in the node's own frame."""
        if (node := len(self)) == len(self._poses):
            self._poses = np.concatenate([self._poses, np.empty_like(self._poses)])
        self._poses[node] = pose
        self._is_fixed.append(is_fixed)
        if up is not None:
            self._ups[node] = up
        return node

    def add_edge(self, edge: Edge) -> None:
        if not (0 <= edge.first < len(self) and 0 <= edge.second < len(self)):
            raise InputError(f"an edge joins {edge.first} and {edge.second} of {len(self)} nodes")
        self.edges.append(edge)

    def optimize(self, trusted: Collection[Edge] = (), since: int = 0) -> list[Edge]:
        """Moves the nodes, and returns the edges that were left out as outliers.

        The Cauchy loss first pulls in the loops that the other edges' covariances allow. Those
        that still do not fit then get no weight. `trusted` edges have the quadratic loss. With
        `since`, only the edges from that node on have changed, and earlier nodes stay if they can.
        """
        if not self.edges:
            return []
        ends = np.array([(edge.first, edge.second) for edge in self.edges])
        start = self._last_cut_node(ends, since)
        chosen = np.flatnonzero(ends.min(axis=1) >= start)
        edges = [self.edges[index] for index in chosen]
        ups = {node - start: up for node, up in self._ups.items() if node >= start}
        is_fixed = np.array(self._is_fixed[start:])
        problem = _Problem(self.poses[start:], edges, ends[chosen] - start, is_fixed, ups)
        trusted = set(trusted)
        is_robust = np.array([edge.kind and edge not in trusted for edge in edges], bool)
        is_outlier = np.zeros(len(edges), bool)
        for _ in range(2):
            chi_squared = problem.solve(is_robust, is_outlier)
            is_outlier = is_robust & (chi_squared > OUTLIER_CHI_SQUARED)
            if not is_outlier.any():
                break
        if np.isfinite(problem.poses).all():
            self.poses[start:] = problem.poses
        return [edges[index] for index in np.flatnonzero(is_outlier)]

    def _last_cut_node(self, ends: np.ndarray, limit: int) -> int:
        """The last node up to `limit` that no edge passes over. Those before it need not move."""
        opened = np.bincount(ends.min(axis=1) + 1, minlength=len(self) + 1)
        passing = np.cumsum(opened - np.bincount(ends.max(axis=1), minlength=len(self) + 1))
        node = int(np.flatnonzero(passing[: limit + 1] <= 0)[-1])
        return 0 if any(self._is_fixed[node + 1 :]) or node > ends.min(axis=1).max() else node


class _Problem:
    """Steps are twists in each node's own frame. The Hessian then depends only on relative poses,
    which change little, so one factorisation serves for several steps."""

    def __init__(
        self,
        start: np.ndarray,
        edges: list[Edge],
        ends: np.ndarray,
        is_fixed: np.ndarray,
        ups: dict[int, np.ndarray],
    ) -> None:
        self.poses, count = start.copy(), len(start)
        self._first, self._second = ends.T
        self._measured = pose_arrays.inverse(np.array([edge.measurement.pose for edge in edges]))
        self._information = np.linalg.inv([edge.measurement.covariance for edge in edges])
        links = sparse.coo_matrix((np.ones(len(edges)), (self._first, self._second)), (count,) * 2)
        self._parts = connected_components(links, directed=False)[1]
        firsts = np.unique(self._parts, return_index=True)[1]
        self._is_free = ~is_fixed
        self._is_free[firsts[np.bincount(self._parts, is_fixed) == 0]] = False
        self._levelled, self._ups = np.array(list(ups), int), np.reshape([*ups.values()], (-1, 3))
        self._factor: Any = None

    def solve(self, is_robust: np.ndarray, is_outlier: np.ndarray) -> np.ndarray:
        """Iteratively reweighted least squares. Returns each edge's chi squared."""
        last_gain, last_angle, converged = 0.0, 0.0, _CONVERGED_CHI_SQUARED * len(self.poses)
        for _ in range(_MAX_ITERATIONS):
            first_from_second = pose_arrays.between(
                self.poses[self._first], self.poses[self._second]
            )
            residuals = pose_arrays.error(self._measured @ first_from_second)
            forces = np.einsum("eij,ej->ei", self._information, residuals)
            chi_squared = np.einsum("ei,ei->e", forces, residuals)
            weights = np.where(is_robust, 1 / (1 + chi_squared / _CAUCHY_CHI_SQUARED), 1.0)
            weights[is_outlier] = _OUTLIER_WEIGHT
            # The residual's Jacobian is the identity by the second node, and this by the first.
            by_first = -pose_arrays.adjoint(pose_arrays.inverse(first_from_second))
            gradient = self._gradient(by_first, forces * weights[:, None])
            steps, gain = self._step(gradient)
            # An old Hessian can promise a small gain for a step that tears a long chain apart.
            is_shrinking = abs(steps[:, 3:]).max() < max(
                _LEAST_PROGRESS * last_angle, _TINY_ANGLE_RAD
            )
            if not (is_shrinking and gain < max(_LEAST_PROGRESS * last_gain, converged)):
                self._factorise(by_first, weights)
                steps, gain = self._step(gradient)
            self.poses, last_gain = self.poses @ pose_arrays.exp(steps), gain
            last_angle = abs(steps[:, 3:]).max()
            if gain < converged:
                break
        return chi_squared

    def _step(self, gradient: np.ndarray) -> tuple[np.ndarray, float]:
        """The nodes' twists, and by how much they should lower the cost."""
        if self._factor is None:
            return gradient, np.inf
        steps = -self._factor.solve(gradient.ravel()).reshape(-1, 6)
        return steps, -float(np.vdot(steps, gradient))

    def _gradient(self, by_first: np.ndarray, forces: np.ndarray) -> np.ndarray:
        count, on_first = len(self.poses), np.einsum("eij,ei->ej", by_first, forces)
        gradient = np.column_stack(
            [
                np.bincount(self._first, on_first[:, axis], count)
                + np.bincount(self._second, forces[:, axis], count)
                for axis in range(6)
            ]
        )
        # A map need not be level, so the nodes are held only to their common direction of gravity.
        rotations, parts = self.poses[self._levelled, :3, :3], self._parts[self._levelled]
        common = np.zeros((self._parts.max() + 1, 3))
        np.add.at(common, parts, np.einsum("nij,nj->ni", rotations, self._ups))
        expected = np.einsum("nji,nj->ni", rotations, common[parts])
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
        tilts = np.cross(expected, self._ups) / _TILT_SIGMA_RAD
        # The Cauchy loss again: after a start in motion, the first measurements are far off.
        weights = 1 / (1 + np.square(tilts).sum(axis=1, keepdims=True) / _CAUCHY_CHI_SQUARED)
        gradient[self._levelled, 3:] += weights * tilts / _TILT_SIGMA_RAD
        return gradient * self._is_free[:, None]

    def _factorise(self, by_first: np.ndarray, weights: np.ndarray) -> None:
        first, second, count = self._first, self._second, len(self.poses)
        information = self._information * weights[:, None, None]
        lower = information @ by_first
        priors = np.zeros((count, 6, 6))
        tilts = np.eye(3) - self._ups[:, :, None] * self._ups[:, None]
        priors[self._levelled, 3:, 3:] = tilts / _TILT_SIGMA_RAD**2
        priors[~self._is_free] = np.eye(6)
        upper = lower.transpose(0, 2, 1)
        blocks = np.concatenate([upper @ by_first, information, lower, upper, priors])
        rows = np.concatenate([first, second, second, first, np.arange(count)])
        columns = np.concatenate([first, second, first, second, np.arange(count)])
        is_kept = self._is_free[rows] & self._is_free[columns]
        is_kept[-count:] = True
        kept = np.flatnonzero(is_kept)
        places, slots = np.unique(rows[kept] * count + columns[kept], return_inverse=True)
        adder = sparse.csr_matrix((np.ones(len(kept)), (slots, kept)), (len(places), len(blocks)))
        starts = np.searchsorted(places, count * np.arange(count + 1))
        summed = (adder @ blocks.reshape(-1, 36)).reshape(-1, 6, 6)
        hessian = sparse.bsr_matrix((summed, places % count, starts), (6 * count,) * 2)
        # It is symmetric and positive definite, so it needs no pivoting.
        self._factor = splu(
            hessian.tocsr().T,
            "MMD_AT_PLUS_A",
            0.0,
            relax=1,
            panel_size=6,
            options={"SymmetricMode": True},
        )
