"""`ransac`: checks the input, runs the loop and tests the result."""

import dataclasses
import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.ransac.loop import Options, trials_for_success
from feature_matching_ros.ransac.model import BaseModel
from feature_matching_ros.ransac.significance import (
    FEW_MISMATCHES,
    MANY_MISMATCHES,
    are_collinear,
    inliers_of,
    is_significant,
)
from feature_matching_ros.ransac.translation import Translation, fit_translation
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel

MAX_PAIRS = 10_000_000
_BY_CHANCE = "chance would explain the best model's {} inliers of {}"


@dataclasses.dataclass(frozen=True, eq=False)
class Fit:
    """What RANSAC found. It is false if there is no model, and `failure` then says why."""

    parameters: np.ndarray | None  # maps source to target
    inliers: np.ndarray  # (n,) bool
    iterations: int
    failure: str = ""

    def __bool__(self) -> bool:
        return self.parameters is not None


def iterations_needed(confidence: float, outlier_share: float, sample_size: int) -> int:
    """N = log(1 - p) / log(1 - (1 - e)^s), rounded up: the iterations for an all-inlier sample.

    p is `confidence`, e is `outlier_share` (both from 0 to 1), and s is `sample_size`.
    """
    _check_confidence(confidence)
    if not 0 <= outlier_share < 1:
        raise InputError(f"outlier_share must be at least 0 and below 1, not {outlier_share}")
    all_inliers = (1.0 - outlier_share) ** _checked_integer("sample_size", sample_size, 1)
    iterations = trials_for_success(float(confidence), float(all_inliers))
    if math.isinf(iterations):
        raise InputError(f"a sample of {sample_size} inliers is too rare to count the iterations")
    return max(1, math.ceil(iterations))


def ransac(
    model: BaseModel,
    source: ArrayLike,
    target: ArrayLike | None = None,
    threshold: float = 3.0,
    *,
    confidence: float = 0.99,
    max_iterations: int | None = None,
    enough_inliers: int | None = None,
    seed: int = 0,
) -> Fit:
    """Fits a model that maps the rows of `source` to those of `target`, despite outliers.

    `source` and `target` have one point in each row: (n, 2) pixels or (n, 3) points, as the model
    says. A line has no target. An inlier is within `threshold` of the model, in the target's
    units. The search ends when it has drawn an all-inlier sample with this `confidence`, at
    `max_iterations` (by default the model's own), or at `enough_inliers`. The same seed gives the
    same result.
    """
    if not isinstance(model, BaseModel):
        raise InputError(f"the model must be an instance, such as Homography(), not {model!r}")
    if not 0 < threshold < 1e100:
        raise InputError(f"threshold must be above 0 and finite, not {threshold}")
    _check_confidence(confidence)
    iteration_limit = model.max_iterations if max_iterations is None else max_iterations
    enough = MAX_PAIRS if enough_inliers is None else enough_inliers
    stops = (
        _checked_integer("max_iterations", iteration_limit, 1),
        _checked_integer("enough_inliers", enough, 1),
    )
    sample_size = _checked_integer("sample_size", model.sample_size, 1)
    rules = float(confidence), *stops, _checked_integer("seed", seed, 0)
    sources, targets = _checked_pairs(model, source, target)
    count = len(sources)
    if isinstance(model, Translation) and count > sample_size:
        return _translation(sources, targets, (sample_size, float(threshold) ** 2, *rules))
    data, centre, source_width = _as_columns(model, sources, targets)
    if count <= sample_size:
        return _failed(count, 0, f"{count} pairs are too few: it takes {sample_size + 1} or more")

    limit = float(model.prepare(data, float(threshold))) ** 2
    options = (sample_size, limit, *rules)
    found, errors, iterations, tried = model.find(data, source_width, options)
    if len(errors) == 0:
        return _failed(count, iterations, "no sample gave a model that the other pairs support")
    inliers, inlier_count, inspected = inliers_of(errors, limit)
    for mismatch_count in (FEW_MISMATCHES, max(MANY_MISMATCHES, count)):
        mismatches = model.mismatches(data, source_width, mismatch_count, inspected, limit)
        mismatch_errors = model.squared_errors(found, mismatches, source_width)
        if is_significant(
            mismatch_errors, mismatch_count, limit, inlier_count, count, sample_size, tried
        ):
            break
    else:
        return _failed(count, iterations, _BY_CHANCE.format(inlier_count, count))
    if model.rejects_collinear and are_collinear(data[source_width:], inspected, limit):
        return _failed(count, iterations, "the inliers lie on one line")
    return Fit(model.finish(found, centre), inliers, iterations)


def _translation(sources: np.ndarray, targets: np.ndarray, options: Options) -> Fit:
    matrix, inliers = np.empty((3, 3)), np.empty(len(sources), bool)
    inlier_count, iterations, is_found = fit_translation(
        sources, targets, matrix, inliers, *options
    )
    if is_found:
        return Fit(matrix, inliers, iterations)
    _as_columns(Translation(), sources, targets)  # names points that are not finite
    return _failed(len(sources), iterations, _BY_CHANCE.format(inlier_count, len(sources)))


def _failed(count: int, iterations: int, cause: str) -> Fit:
    return Fit(None, np.zeros(count, bool), iterations, cause)


def _check_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise InputError(f"confidence must be between 0 and 1, not {confidence}")


def _checked_integer(name: str, value: int, least: int) -> int:
    if not (isinstance(value, (int, numbers.Integral)) and least <= value < 2**63):
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def _checked_pairs(
    model: BaseModel, source: ArrayLike, target: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    sources = _as_rows("source", source)
    targets = sources[:, :0] if target is None else _as_rows("target", target)
    (count, source_width), (target_count, target_width) = sources.shape, targets.shape
    if count != target_count:
        raise InputError(f"source has {count} rows, but target has {target_count}")
    if count > MAX_PAIRS:
        raise InputError(f"{count:,} pairs are too many: the limit is {MAX_PAIRS:,}")
    if count and model.widths not in ((source_width, target_width), None):
        raise InputError(
            f"{type(model).__name__} takes source and target of {model.widths} columns, "
            f"not {(source_width, target_width)}"
        )
    return sources, targets


def as_data(
    model: BaseModel, source: ArrayLike, target: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, int]:
    """The pairs as columns, the mean subtracted from each row, and the number of source rows."""
    return _as_columns(model, *_checked_pairs(model, source, target))


def _as_columns(
    model: BaseModel, sources: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    widths = sources.shape[1], targets.shape[1]
    data, centre = np.empty((sum(widths), len(sources))), np.zeros(sum(widths))
    if not _transpose(sources, model.centred[0], data, centre, 0):
        raise InputError("source holds NaN or infinity")
    if widths[1] and not _transpose(targets, model.centred[1], data, centre, widths[0]):
        raise InputError("target holds NaN or infinity")
    return data, centre, widths[0]


def _as_rows(name: str, points: ArrayLike) -> np.ndarray:
    try:
        rows = np.ascontiguousarray(points, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if rows.ndim == 1:
        rows = rows[:, None]
    elif rows.ndim == 3 and rows.shape[1] == 1:  # as OpenCV shapes points
        rows = rows[:, 0]
    if rows.ndim != 2:
        raise InputError(f"{name} must have one point in each row, not the shape {rows.shape}")
    return rows if rows.flags.writeable else rows.copy()  # else Numba compiles a second time


@kernel
def _transpose(
    rows: np.ndarray, centred: bool, data: np.ndarray, centre: np.ndarray, first: int
) -> bool:
    """Copies columns to the rows of `data` from `first` on. Returns whether all are finite."""
    count = len(rows)
    for column in range(rows.shape[1]):
        values, total = data[first + column], 0.0
        for index in range(count):
            values[index] = rows[index, column]
        for index in range(count):
            total += values[index]
        if not abs(total) < math.inf:  # `isfinite` of a reordered sum is optimised away
            return False
        if centred and count:
            mean = centre[first + column] = total / count
            for index in range(count):
                values[index] -= mean
    return True
