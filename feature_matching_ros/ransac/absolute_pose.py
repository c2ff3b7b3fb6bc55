"""A camera's pose from 3-D points and their observations (PnP)."""

import math

import numpy as np

from feature_matching_ros.optimization.least_squares import least_squares
from feature_matching_ros.optimization.pose_refinement import linearize_reprojection
from feature_matching_ros.optimization.vectors import (
    Matrix,
    Vector,
    blend,
    cofactors,
    cross,
    cross_matrix,
    longest,
    matrix_of,
    plus,
    point_at,
    ray_at,
    scaled,
    times,
    transposed,
    unit,
    vector_at,
)
from feature_matching_ros.ransac.algebra import pencil_roots
from feature_matching_ros.ransac.calibrated import CalibratedModel
from feature_matching_ros.ransac.loop import Options, SearchResult, assemble_compiled
from feature_matching_ros.ransac.motions import align_triangles, as_pose, stepped
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import borrowing, kernel


@borrowing
def solve_p3p(sample: np.ndarray, candidates: np.ndarray) -> int:
    """P3P. The law of cosines puts the three depths on two conics, which meet in four points."""
    points = point_at(sample, 0, 0), point_at(sample, 0, 1), point_at(sample, 0, 2)
    rays = unit(ray_at(sample, 3, 0)), unit(ray_at(sample, 3, 1)), unit(ray_at(sample, 3, 2))
    cos01, cos02, cos12 = dot(rays[0], rays[1]), dot(rays[0], rays[2]), dot(rays[1], rays[2])
    side12 = _squared_distance(points[1], points[2])
    a = _squared_distance(points[0], points[1]) / side12
    b = _squared_distance(points[0], points[2]) / side12
    first = (1.0, -cos01, 0.0), (-cos01, 1 - a, a * cos12), (0.0, a * cos12, -a)
    second = (1.0, 0.0, -cos02), (0.0, -b, b * cos12), (-cos02, b * cos12, 1 - b)
    if abs(dot(cofactors(first)[0], first[0])) > abs(dot(cofactors(second)[0], second[0])):
        first, second = second, first
    line_pair = blend(first, pencil_roots(first, second)[1][0], second)
    count = 0
    for line in _split(line_pair):
        for ratios in _intersections(line, second):
            if ratios[0] * ratios[1] > 0 and ratios[0] * ratios[2] > 0:
                scaled_side12 = _squared_distance(
                    scaled(rays[1], ratios[1]), scaled(rays[2], ratios[2])
                )
                d0, d1, d2 = scaled(
                    ratios, math.copysign(math.sqrt(side12 / scaled_side12), ratios[0])
                )
                in_camera = scaled(rays[0], d0), scaled(rays[1], d1), scaled(rays[2], d2)
                align_triangles(points, in_camera, candidates[count])
                count += 1
    return count


@kernel
def _squared_distance(a: Vector, b: Vector) -> float:
    difference = plus(a, -1.0, b)
    return dot(difference, difference)


@kernel
def _split(conic: Matrix) -> tuple[Vector, Vector]:
    """The two lines of a singular conic; NaN where they are not real."""
    outer = cofactors(conic)  # minus the outer product of the point where they cross
    size = math.sqrt(-(outer[0][0] + outer[1][1] + outer[2][2]))
    rank_one = blend(conic, size, cross_matrix(unit(longest(outer))))
    return longest(rank_one), longest(transposed(rank_one))


@kernel
def _intersections(line: Vector, conic: Matrix) -> tuple[Vector, Vector]:
    """In homogeneous coordinates; NaN where there are none."""
    p = longest(cross_matrix(line))
    q = cross(line, p)
    pp, pq, qq = dot(p, times(conic, p)), dot(p, times(conic, q)), dot(q, times(conic, q))
    root = -pq - math.copysign(math.sqrt(pq * pq - pp * qq), pq)
    return plus(scaled(p, root), pp, q), plus(scaled(p, qq), root, q)


@borrowing
def _measure(motion: np.ndarray, data: np.ndarray, count: int, errors: np.ndarray) -> None:
    rotation, translation = matrix_of(motion), vector_at(motion, 9)
    for pair in range(count):
        x, y, z = plus(
            times(rotation, (data[0, pair], data[1, pair], data[2, pair])), 1.0, translation
        )
        scale = 1 / z
        dx, dy = x * scale - data[3, pair], y * scale - data[4, pair]
        errors[pair] = dx * dx + dy * dy if z > 0 else np.inf


@kernel
def _refit(motion: np.ndarray, inliers: np.ndarray) -> np.ndarray:
    terms = linearize_reprojection(motion, inliers)
    return stepped(motion, least_squares(terms.reshape(7, 2 * inliers.shape[1])))


_loop = assemble_compiled(solve_p3p, _measure, _refit)


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, options: Options) -> SearchResult:
    return _loop(data, candidates, options)


class AbsolutePose(CalibratedModel):
    """The 4x4 `camera_from_world`, from (n, 3) world points and their (n, 2) observations.

    The camera frame is optical (z forward). The error is the reprojection error.
    """

    sample_size = 3
    widths = (3, 2)
    centred = (True, False)
    image_rows = (3,)
    candidates_shape = (4, 12)
    search, measure = _search, _measure

    def finish(self, parameters: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return as_pose(parameters, centre)
