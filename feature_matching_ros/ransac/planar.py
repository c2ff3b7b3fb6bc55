"""The base class of the 2-D transforms. Each is a 3x3 matrix, fitted to centred points."""

import numpy as np

from feature_matching_ros.optimization.vectors import Vector, matrix_of, product, store
from feature_matching_ros.ransac.model import CompiledModel
from feature_matching_ros.support.kernels import borrowing, inlined, kernel


class PlanarTransform(CompiledModel):
    """Maps (u, v, 1) from source to target, both (n, 2). The error is the transfer error."""

    widths = (2, 2)
    centred = (True, True)
    candidates_shape = (1, 9)

    def finish(self, parameters: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return _uncentred(parameters, centre).reshape(3, 3)


@borrowing
def measure_transfer(
    parameters: np.ndarray, data: np.ndarray, count: int, errors: np.ndarray
) -> None:
    (a, b, c), (d, e, f), (g, h, i) = matrix_of(parameters)
    for pair in range(count):
        u, v = data[0, pair], data[1, pair]
        depth = g * u + h * v + i
        scale = 1 / depth
        du = (a * u + b * v + c) * scale - data[2, pair]
        dv = (d * u + e * v + f) * scale - data[3, pair]
        errors[pair] = du * du + dv * dv if depth > 0 else np.inf


@borrowing
def measure_affine(
    parameters: np.ndarray, data: np.ndarray, count: int, errors: np.ndarray
) -> None:
    (a, b, c), (d, e, f), _ = matrix_of(parameters)
    for pair in range(count):
        u, v = data[0, pair], data[1, pair]
        du, dv = a * u + b * v + c - data[2, pair], d * u + e * v + f - data[3, pair]
        errors[pair] = du * du + dv * dv


@inlined
def store_affine(along_u: Vector, along_v: Vector, parameters: np.ndarray) -> None:
    store((along_u, along_v, (0.0, 0.0, 1.0)), parameters)


@kernel
def _uncentred(parameters: np.ndarray, centre: np.ndarray) -> np.ndarray:
    before = (1.0, 0.0, -centre[0]), (0.0, 1.0, -centre[1]), (0.0, 0.0, 1.0)
    after = (1.0, 0.0, centre[2]), (0.0, 1.0, centre[3]), (0.0, 0.0, 1.0)
    matrix = np.empty(9)
    store(product(after, product(matrix_of(parameters), before)), matrix)
    if matrix[8] != 0:
        for index in range(8):
            matrix[index] /= matrix[8]
        matrix[8] = 1.0
    return matrix
