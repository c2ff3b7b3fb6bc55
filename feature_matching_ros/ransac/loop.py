"""The one RANSAC loop: MSAC scoring, randomised pre-tests and local optimisation (LO-RANSAC).

It is plain Python, and is compiled if the model is. A model is three functions of `data`,
which has a row for each coordinate and a column for each pair:

    solve(sample, candidates) -> how many of `candidates` it has filled with parameters
    measure(parameters, data, count, errors): writes the first `count` pairs' squared errors
    refit(parameters, inliers) -> new parameters, by least squares; one step toward them will do
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from feature_matching_ros.ransac.sampling import (
    draw_sample,
    gather,
    indices_within,
    random_pairs,
    seeded,
)
from feature_matching_ros.support.kernels import BORROWING, borrowing, compile_closure, kernel

# sample size, squared threshold, confidence, maximum iterations, enough inliers, seed
Options = tuple[int, float, float, int, int, int]
# parameters, their squared errors, iterations, candidates tried
SearchResult = tuple[np.ndarray, np.ndarray, int, int]
Pretests = tuple[tuple[int, int], ...]
Search = Callable[[np.ndarray, Any, Options], SearchResult]

# A candidate is tested on this many random pairs, in turn, before it is scored on all.
_PRETEST_SIZES = (32, 128, 512)
_INLIERS_OF_A_QUICK_REFIT = 128
_MAX_REFITS = 10
_TOLERATED_LOSS = 1.5  # inliers: a refit may lose a pair that fitted only by biasing the model
# A model from a noisy sample misses many of its inliers, so the first refit doubles the threshold.
_WIDER = 2.0**2


def assemble(
    solve: Callable[..., int],
    measure: Callable[..., None],
    refit: Callable[..., np.ndarray],
    prepare: Callable[..., Any] = lambda function, **_: function,
) -> Search:
    """The loop for one model: `search(data, candidates, options)`."""

    @functools.partial(prepare, **BORROWING)
    def draw_until_passed(
        data: np.ndarray, candidates: Any, work: Any, limit: float, pretests: Pretests, draws: float
    ) -> tuple[int, int, int]:
        """Returns the iterations, the candidates tried, and a bit for each that passed."""
        random, picks, sample, subset, errors = work
        drawn = tried = passed = 0
        while drawn < draws and not passed:
            drawn += 1
            draw_sample(random, data, picks, sample)
            for index in range(solve(sample, candidates)):
                tried += 1
                for size, min_inliers in pretests:
                    if min_inliers > 0:
                        measure(candidates[index], subset, size, errors)
                        if _count_within(errors, size, limit) < min_inliers:
                            break
                else:
                    passed |= 1 << index
        return drawn, tried, passed

    @prepare
    def optimize_locally(
        parameters: np.ndarray, data: np.ndarray, errors: np.ndarray, limit: float, final: np.bool_
    ) -> tuple[np.ndarray, float, int]:
        """Refits to the inliers while the score improves. `errors` follow the parameters.

        `final` is NumPy's, as Numba would compile this once for `True` and again for `False`.
        """
        count = data.shape[1]
        max_inliers, min_gain = (count, 1e-4) if final else (_INLIERS_OF_A_QUICK_REFIT, 1e-2)
        score, inliers = _score(errors, count, limit)
        for attempt in range(_MAX_REFITS):
            refit_limit = limit if attempt or final else limit * _WIDER
            refitted = refit(
                parameters, gather(data, indices_within(errors, refit_limit, max_inliers))
            )
            measure(refitted, data, count, errors)
            new_score, new_inliers = _score(errors, count, limit)
            change = new_score - score
            if is_kept := change >= -_TOLERATED_LOSS * limit and new_score > 0:
                parameters, score, inliers = refitted, new_score, new_inliers
            else:
                measure(parameters, data, count, errors)
            if refit_limit == limit and not (is_kept and abs(change) > min_gain * score):
                break
        return parameters, score, inliers

    @functools.partial(prepare, inline="always")  # or LLVM would optimise it all a second time
    def search(data: np.ndarray, candidates: Any, options: Options) -> SearchResult:
        sample_size, limit, confidence, max_iterations, enough_inliers, seed = options
        count, random = data.shape[1], seeded(seed)
        picks, sample = np.empty(sample_size, np.int64), np.empty((len(data), sample_size))
        errors, subset = np.empty(count), random_pairs(random, data, min(count, _PRETEST_SIZES[-1]))
        work = random, picks, sample, subset, errors
        # An all-inlier sample is unlikely if the inlier ratio is far below this.
        inlier_ratio = 0.25 * max_iterations ** (-1 / sample_size)
        best, best_score, score_to_beat = candidates[0].copy(), 0.0, 0.0
        iterations, tried, needed = 0, 0, float(max_iterations)
        while iterations < needed:
            pretests, draws = _pretests(inlier_ratio, count), needed - iterations
            drawn, solved, passed = draw_until_passed(
                data, candidates, work, limit, pretests, draws
            )
            iterations, tried = iterations + drawn, tried + solved
            for index in range(len(candidates)):
                if not passed >> index & 1:
                    continue
                measure(candidates[index], data, count, errors)
                score, inliers = _score(errors, count, limit)
                if score <= score_to_beat:
                    continue
                score_to_beat, inlier_ratio = score, max(inliers / count, inlier_ratio)
                parameters = candidates[index].copy()
                if inliers > sample_size:
                    parameters, score, inliers = optimize_locally(
                        parameters, data, errors, limit, np.False_
                    )
                if score > best_score:
                    best, best_score = parameters, score
                    needed = min(
                        needed, _iterations_needed(confidence, inliers, count, sample_size)
                    )
                    needed = 0.0 if inliers >= enough_inliers else needed
        if best_score == 0:
            return best, errors[:0], iterations, tried
        measure(best, data, count, errors)
        return optimize_locally(best, data, errors, limit, np.True_)[0], errors, iterations, tried

    return search


def assemble_compiled(
    solve: Callable[..., int], measure: Callable[..., None], refit: Callable[..., np.ndarray]
) -> Search:
    """The loop around three kernels. Numba caches no closure, so call it from a kernel."""
    return assemble(solve, measure, refit, functools.partial(compile_closure, captured=solve))


def refit_by(solve: Callable[..., int]) -> Callable[..., np.ndarray]:
    """The refit of a model whose `solve` is least squares on any number of pairs."""

    def refit(parameters: np.ndarray, inliers: np.ndarray) -> np.ndarray:
        refitted = np.empty((1, len(parameters)))
        return refitted[0] if solve(inliers, refitted) else parameters

    return compile_closure(refit, solve)


@kernel
def trials_for_success(confidence: float, probability: float) -> float:
    """The trials of this probability that give one success with this confidence."""
    return math.log1p(-confidence) / math.log1p(-probability) if probability > 0 else math.inf


@kernel
def _iterations_needed(confidence: float, inliers: int, count: int, sample_size: int) -> float:
    # (1 - e)^s for draws without replacement, which matters when the pairs are few.
    all_inliers = 1.0
    for drawn in range(sample_size):
        all_inliers *= max(inliers - drawn, 0) / (count - drawn)
    return trials_for_success(confidence, min(all_inliers, 1.0))


@borrowing
def _count_within(errors: np.ndarray, count: int, limit: float) -> int:
    inliers = 0
    for index in range(count):
        inliers += errors[index] <= limit
    return inliers


@kernel
def _score(errors: np.ndarray, count: int, limit: float) -> tuple[float, int]:
    """The MSAC score, to which closer inliers add more, and the number of inliers."""
    score, inliers = 0.0, 0
    for index in range(count):
        within = errors[index] <= limit
        score += limit - errors[index] if within else 0.0
        inliers += within
    return score, inliers


@kernel
def _pretests(inlier_ratio: float, count: int) -> Pretests:
    """Each pre-test's size, and the inlier count 2 sigma below that expected at this ratio."""
    first, second, third = _PRETEST_SIZES
    return (
        _pretest(first, inlier_ratio, count),
        _pretest(second, inlier_ratio, count),
        _pretest(third, inlier_ratio, count),
    )


@kernel
def _pretest(size: int, inlier_ratio: float, count: int) -> tuple[int, int]:
    expected = size * inlier_ratio
    min_inliers = math.ceil(expected - 2 * math.sqrt(expected))
    return size, min_inliers if 2 * size <= count else 0
