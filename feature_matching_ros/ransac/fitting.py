"""`ransac`: checks the input, runs the loop and weighs what it found."""

import dataclasses
import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.ransac.evidence import beats_chance, inliers_of, lie_on_a_line
from feature_matching_ros.ransac.loop import draws_for_success
from feature_matching_ros.ransac.model import BaseModel
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel

MAX_PAIRS = 10_000_000
_FEW_DECOYS, _MANY_DECOYS = 256, 4096


@dataclasses.dataclass(frozen=True, eq=False)
class Fit:
    """What RANSAC found. It is false where it found nothing, and `failure` then says why."""

    parameters: np.ndarray | None  # maps source to target
    inliers: np.ndarray  # one bool for each pair
    iterations: int
    failure: str = ""

    def __bool__(self) -> bool:
        return self.parameters is not None


def iterations_needed(confidence: float, outlier_share: float, sample_size: int) -> int:
    """N = log(1 - p) / log(1 - (1 - e)^s), rounded up: the draws that hold one clean sample."""
    _check_confidence(confidence)
    if not 0 <= outlier_share < 1:
        raise InputError(f"outlier_share must be at least 0 and below 1, not {outlier_share}")
    clean = (1.0 - outlier_share) ** _whole("sample_size", sample_size, 1)
    draws = draws_for_success(float(confidence), float(clean))
    if math.isinf(draws):
        raise InputError(f"a clean sample of {sample_size} is too rare to count the draws")
    return max(1, math.ceil(draws))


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

    An inlier is within `threshold` of the model, in the target's units. The search ends when it
    has drawn a clean sample with this `confidence`, at `max_iterations` (by default the model's
    own), or at `enough_inliers`. The same seed gives the same answer. A line has no target.
    """
    if not isinstance(model, BaseModel):
        raise InputError(f"the model must be an instance, such as Homography(), not {model!r}")
    if not 0 < threshold < 1e100:
        raise InputError(f"threshold must be above 0 and finite, not {threshold}")
    _check_confidence(confidence)
    most = model.max_iterations if max_iterations is None else max_iterations
    enough = MAX_PAIRS if enough_inliers is None else enough_inliers
    stops = _whole("max_iterations", most, 1), _whole("enough_inliers", enough, 1)
    sample_size = _whole("sample_size", model.sample_size, 1)
    data, centre, source_width = as_data(model, source, target)
    count = data.shape[1]
    if count <= sample_size:
        return _failed(count, 0, f"{count} pairs are too few: it takes {sample_size + 1} or more")

    limit = float(model.prepare(data, float(threshold))) ** 2
    rules = (sample_size, limit, float(confidence), *stops, _whole("seed", seed, 0))
    found, errors, iterations, tried = model.find(data, source_width, rules)
    if len(errors) == 0:
        return _failed(count, iterations, "no sample gave a model that the other pairs support")
    inliers, inlier_count, inspected = inliers_of(errors, limit)
    # A few decoys settle a clear case. A close one needs a better measure of chance.
    for decoy_count in (_FEW_DECOYS, max(_MANY_DECOYS, count)):
        decoys = model.decoys(data, source_width, decoy_count, inspected, limit)
        decoy_errors = model.squared_errors(found, decoys, source_width)
        if beats_chance(decoy_errors, decoy_count, limit, inlier_count, count, sample_size, tried):
            break
    else:
        cause = f"chance would explain the best model's {inlier_count} inliers of {count}"
        return _failed(count, iterations, cause)
    if model.spans_a_plane and lie_on_a_line(data[source_width:], inspected, limit):
        return _failed(count, iterations, "the inliers lie on one line")
    return Fit(model.finish(found, centre), inliers, iterations)


def _failed(count: int, iterations: int, cause: str) -> Fit:
    return Fit(None, np.zeros(count, bool), iterations, cause)


def _check_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise InputError(f"confidence must be between 0 and 1, not {confidence}")


def _whole(name: str, value: int, least: int) -> int:
    if not (isinstance(value, (int, numbers.Integral)) and least <= value < 2**63):
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def as_data(
    model: BaseModel, source: ArrayLike, target: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, int]:
    """The pairs as the loop wants them, what was taken off each row, and the source's rows."""
    sources = _as_rows("source", source)
    targets = sources[:, :0] if target is None else _as_rows("target", target)
    widths = sources.shape[1], targets.shape[1]
    if len(sources) != len(targets):
        raise InputError(f"source has {len(sources)} rows, but target has {len(targets)}")
    if len(sources) > MAX_PAIRS:
        raise InputError(f"{len(sources):,} pairs are too many: the limit is {MAX_PAIRS:,}")
    if len(sources) and model.widths not in (None, widths):
        raise InputError(
            f"{type(model).__name__} takes source and target of {model.widths} columns, "
            f"not {widths}"
        )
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
