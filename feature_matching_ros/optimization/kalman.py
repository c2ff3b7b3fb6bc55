"""The Kalman filter's linear algebra, for about a hundred states.

BLAS would wake its worker threads at this size, and they then spin for longer than a frame.
Matrices are C-contiguous float64, and the length of their rows is a multiple of `BLOCK`.
"""

import math

import numpy as np

from feature_matching_ros.support.kernels import borrowing, inlined, kernel
from feature_matching_ros.support.lanes import load, store

BLOCK = 8
_RANK_TOLERANCE = 1e-10  # of a pivot, relative to its diagonal element


@inlined
def padded(size: int) -> int:
    return (size + BLOCK - 1) // BLOCK * BLOCK


@borrowing
def add_product(
    out: np.ndarray, a: np.ndarray, b: np.ndarray, factor: float, is_symmetric: bool
) -> None:
    """out += factor * a.T @ b. If symmetric, only the upper triangle is complete."""
    width = b.shape[1]
    for i in range(0, a.shape[1], 4):
        for j in range(i // BLOCK * BLOCK if is_symmetric else 0, width, BLOCK):
            first = second = third = fourth = load(out, 0, BLOCK) * 0.0
            for row in range(len(b)):
                values = load(b, row * width + j, BLOCK)
                first += values * a[row, i]
                second += values * a[row, i + 1]
                third += values * a[row, i + 2]
                fourth += values * a[row, i + 3]
            for offset, summed in enumerate((first, second, third, fourth)):
                at = (i + offset) * width + j
                store(out, at, load(out, at, BLOCK) + summed * factor)


@borrowing
def factorize(matrix: np.ndarray) -> None:
    """Replaces [A | B] by [U | inv(U.T) @ B], where U.T @ U = A (Cholesky).

    Only A's upper triangle is read. It may be semidefinite: a row without information becomes zero.
    """
    size, width = matrix.shape
    for row in range(size):
        diagonal = matrix[row, row]
        for column in range(row // BLOCK * BLOCK, width, BLOCK):
            even = load(matrix, row * width + column, BLOCK)
            odd = even * 0.0
            for above in range(0, row - 1, 2):
                even -= load(matrix, above * width + column, BLOCK) * matrix[above, row]
                odd -= load(matrix, (above + 1) * width + column, BLOCK) * matrix[above + 1, row]
            if row % 2:
                odd -= load(matrix, (row - 1) * width + column, BLOCK) * matrix[row - 1, row]
            store(matrix, row * width + column, even + odd)
        pivot = matrix[row, row]
        scale = 1 / math.sqrt(pivot) if pivot > _RANK_TOLERANCE * abs(diagonal) else 0.0
        for column in range(0, width, BLOCK):
            store(matrix, row * width + column, load(matrix, row * width + column, BLOCK) * scale)
        for column in range(row):
            matrix[row, column] = 0.0


@kernel
def update(
    mean: np.ndarray,
    covariance: np.ndarray,
    jacobian: np.ndarray,
    residual: np.ndarray,
    considered: np.ndarray,
) -> float:
    """Applies `residual = jacobian @ state + unit noise` in place, and returns its chi squared.

    A Jacobian with fewer columns than there are states is that of the last ones. The states
    whose indices are `considered` keep their mean and their covariance (the Schmidt-Kalman filter).
    """
    (count, columns), size = jacobian.shape, len(mean)
    first, width = size - columns, padded(count + 1)
    transposed, crossed = np.zeros((columns, width)), np.zeros((size, width))
    for row in range(count):
        for column in range(columns):
            transposed[column, row] = jacobian[row, column]
    add_product(crossed, covariance[first:], transposed, 1.0, False)
    innovation = np.zeros((width, width))
    add_product(innovation, transposed, crossed[first:], 1.0, True)

    system = np.zeros((count, width + size))  # [H P H.T + I | r - H x | H P]
    for row in range(count):
        for column in range(row, count):
            system[row, column] = innovation[row, column] + (row == column)
        expected = 0.0
        for column in range(columns):
            expected += jacobian[row, column] * mean[first + column]
        system[row, count] = residual[row] - expected
        for column in range(size):
            system[row, width + column] = crossed[column, row]
    factorize(system)

    kept = np.empty((len(considered), len(considered) + 1))
    for row in range(len(considered)):
        kept[row, -1] = mean[considered[row]]
        for column in range(len(considered)):
            kept[row, column] = covariance[considered[row], considered[column]]
    gain, chi_squared = np.empty((count, size)), 0.0
    for row in range(count):
        chi_squared += system[row, count] ** 2
        for column in range(0, size, BLOCK):
            values = load(system, row * (width + size) + width + column, BLOCK)
            store(gain, row * size + column, values)
            store(mean, column, load(mean, column, BLOCK) + values * system[row, count])
    add_product(covariance, gain, gain, -1.0, True)
    for row in range(size):
        for column in range(row):
            covariance[row, column] = covariance[column, row]
    for row in range(len(considered)):
        mean[considered[row]] = kept[row, -1]
        for column in range(len(considered)):
            covariance[considered[row], considered[column]] = kept[row, column]
    return chi_squared


@kernel
def square_root(information: np.ndarray, residual_at: int) -> tuple[np.ndarray, np.ndarray]:
    """A Jacobian and a residual with these normal equations, for `update`.

    `information` is the upper triangle of M.T @ M, where M is the Jacobian with the residual in
    the column `residual_at`.
    """
    size = len(information)
    system = np.zeros((size, size + BLOCK))
    for row in range(size):
        if row != residual_at:
            for column in range(row, size):
                system[row, column] = information[row, column]
            system[row, size] = information[min(row, residual_at), max(row, residual_at)]
            system[row, residual_at] = 0.0
    factorize(system)
    jacobian, residual, rank = np.empty((size, size)), np.empty(size), 0
    for row in range(size):
        if system[row, row] > 0:
            for column in range(0, size, BLOCK):
                store(jacobian, rank * size + column, load(system[row], column, BLOCK))
            residual[rank] = system[row, size]
            rank += 1
    return jacobian[:rank], residual[:rank]


@kernel
def transform(means: np.ndarray, covariances: np.ndarray, first: int, jacobian: np.ndarray) -> None:
    """Replaces the states from `first` on by `jacobian @ state`, in each of several Gaussians.

    The Jacobian is expected to be sparse.
    """
    count, size = jacobian.shape
    rows, columns, used = np.empty(jacobian.size, np.int64), np.empty(jacobian.size, np.int64), 0
    for row in range(count):
        for column in range(size):
            rows[used], columns[used] = row, column
            used += jacobian[row, column] != 0
    for which in range(len(means)):
        covariance = covariances[which]
        mean, product, corner = np.zeros(count), np.zeros((count, size)), np.zeros((count, count))
        for entry in range(used):
            row, column = rows[entry], columns[entry]
            factor = jacobian[row, column]
            mean[row] += factor * means[which, column]
            for at in range(0, size, BLOCK):
                added = load(covariance, column * size + at, BLOCK) * factor
                store(product, row * size + at, load(product, row * size + at, BLOCK) + added)
        for entry in range(used):
            row, column = rows[entry], columns[entry]
            for other in range(row + 1):
                corner[row, other] += jacobian[row, column] * product[other, column]
        for row in range(count):
            means[which, first + row] = mean[row]
            for column in range(size):
                inside = column - first
                if 0 <= inside < count:
                    covariance[first + row, column] = corner[max(row, inside), min(row, inside)]
                else:
                    covariance[first + row, column] = product[row, column]
                    covariance[column, first + row] = product[row, column]


@kernel
def project(covariance: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    """jacobian @ covariance @ jacobian.T, for a sparse Jacobian of a few rows."""
    count, size = jacobian.shape
    result = np.empty((count, count))
    for row in range(count):
        product = np.zeros(size)
        for column in range(size):
            factor = jacobian[row, column]
            if factor != 0:
                for at in range(0, size, BLOCK):
                    added = load(covariance, column * size + at, BLOCK) * factor
                    store(product, at, load(product, at, BLOCK) + added)
        for other in range(row + 1):
            summed = 0.0
            for column in range(size):
                summed += product[column] * jacobian[other, column]
            result[row, other] = result[other, row] = summed
    return result
