"""The one RANSAC loop. It is plain Python, which is compiled around a model that is.

It sees a model as three functions of `data`, which has a row for each coordinate and a column
for each pair:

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

# sample size, squared threshold, confidence, most iterations, enough inliers, seed
Rules = tuple[int, float, float, int, int, int]
# parameters, their squared errors, iterations, candidates tried
Found = tuple[np.ndarray, np.ndarray, int, int]
Marks = tuple[tuple[int, int], ...]
Search = Callable[[np.ndarray, Any, Rules], Found]

# A candidate meets this many random pairs, in turn, before it meets them all.
_PREVIEWS = (32, 128, 512)
_INLIERS_OF_A_QUICK_REFIT = 128
_MOST_REFITS = 10
_TOLERATED_LOSS = 1.5  # inliers: a refit may shed a pair that fitted only by bending the model
# A model from a noisy sample misses many of its inliers, so refits first look twice as far.
_WIDER = 2.0**2


def assemble(
    solve: Callable[..., int],
    measure: Callable[..., None],
    refit: Callable[..., np.ndarray],
    prepare: Callable[..., Any] = lambda function, **_: function,
) -> Search:
    """The loop for one model: `search(data, candidates, rules)`."""

    @functools.partial(prepare, **BORROWING)
    def draw_until_hopeful(
        data: np.ndarray, candidates: Any, work: Any, limit: float, marks: Marks, draws: float
    ) -> tuple[int, int, int]:
        """Returns the draws, the candidates tried, and a bit for each that passed the previews."""
        random, picks, sample, preview, errors = work
        drawn = tried = hopeful = 0
        while drawn < draws and not hopeful:
            drawn += 1
            draw_sample(random, data, picks, sample)
            for index in range(solve(sample, candidates)):
                tried += 1
                for size, mark in marks:
                    if mark > 0:
                        measure(candidates[index], preview, size, errors)
                        if _count_within(errors, size, limit) < mark:
                            break
                else:
                    hopeful |= 1 << index
        return drawn, tried, hopeful

    @prepare
    def polish(
        parameters: np.ndarray, data: np.ndarray, errors: np.ndarray, limit: float, final: np.bool_
    ) -> tuple[np.ndarray, float, int]:
        """Refits to the inliers for as long as that pays. `errors` follow the parameters.

        `final` is NumPy's, as Numba would compile this once for `True` and again for `False`.
        """
        count = data.shape[1]
        most, worthwhile = (count, 1e-4) if final else (_INLIERS_OF_A_QUICK_REFIT, 1e-2)
        score, inliers = _score(errors, count, limit)
        for attempt in range(_MOST_REFITS):
            reach = limit if attempt or final else limit * _WIDER
            refitted = refit(parameters, gather(data, indices_within(errors, reach, most)))
            measure(refitted, data, count, errors)
            new_score, new_inliers = _score(errors, count, limit)
            change = new_score - score
            if is_kept := change >= -_TOLERATED_LOSS * limit and new_score > 0:
                parameters, score, inliers = refitted, new_score, new_inliers
            else:
                measure(parameters, data, count, errors)
            if reach == limit and not (is_kept and abs(change) > worthwhile * score):
                break
        return parameters, score, inliers

    @functools.partial(prepare, inline="always")  # or LLVM would optimise it all a second time
    def search(data: np.ndarray, candidates: Any, rules: Rules) -> Found:
        sample_size, limit, confidence, most_iterations, enough_inliers, seed = rules
        count, random = data.shape[1], seeded(seed)
        picks, sample = np.empty(sample_size, np.int64), np.empty((len(data), sample_size))
        errors, preview = np.empty(count), random_pairs(random, data, min(count, _PREVIEWS[-1]))
        work = random, picks, sample, preview, errors
        # No sample is likely to be clean where the share of inliers is far below this.
        share = 0.25 * most_iterations ** (-1 / sample_size)
        best, best_score, score_to_beat = candidates[0].copy(), 0.0, 0.0
        iterations, tried, needed = 0, 0, float(most_iterations)
        while iterations < needed:
            marks, draws = _pass_marks(share, count), needed - iterations
            drawn, solved, hopeful = draw_until_hopeful(data, candidates, work, limit, marks, draws)
            iterations, tried = iterations + drawn, tried + solved
            for index in range(len(candidates)):
                if not hopeful >> index & 1:
                    continue
                measure(candidates[index], data, count, errors)
                score, inliers = _score(errors, count, limit)
                if score <= score_to_beat:
                    continue
                score_to_beat, share = score, max(inliers / count, share)
                parameters = candidates[index].copy()
                if inliers > sample_size:
                    parameters, score, inliers = polish(parameters, data, errors, limit, np.False_)
                if score > best_score:
                    best, best_score = parameters, score
                    needed = min(needed, _draws_needed(confidence, inliers, count, sample_size))
                    needed = 0.0 if inliers >= enough_inliers else needed
        if best_score == 0:
            return best, errors[:0], iterations, tried
        measure(best, data, count, errors)
        return polish(best, data, errors, limit, np.True_)[0], errors, iterations, tried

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
def draws_for_success(confidence: float, chance: float) -> float:
    """How often to try something of this chance, to succeed once with this confidence."""
    return math.log1p(-confidence) / math.log1p(-chance) if chance > 0 else math.inf


@kernel
def _draws_needed(confidence: float, inliers: int, count: int, sample_size: int) -> float:
    # (1 - e)^s for draws without replacement, which matters when the pairs are few.
    clean = 1.0
    for drawn in range(sample_size):
        clean *= max(inliers - drawn, 0) / (count - drawn)
    return draws_for_success(confidence, min(clean, 1.0))


@borrowing
def _count_within(errors: np.ndarray, count: int, limit: float) -> int:
    inliers = 0
    for index in range(count):
        inliers += errors[index] <= limit
    return inliers


@kernel
def _score(errors: np.ndarray, count: int, limit: float) -> tuple[float, int]:
    """MSAC's score, in which an inlier counts the more the closer it is, and the inliers."""
    score, inliers = 0.0, 0
    for index in range(count):
        within = errors[index] <= limit
        score += limit - errors[index] if within else 0.0
        inliers += within
    return score, inliers


@kernel
def _pass_marks(share: float, count: int) -> Marks:
    """Each preview's size, and the inliers that a model with this share would hardly fall below."""
    first, second, third = _PREVIEWS
    return _mark(first, share, count), _mark(second, share, count), _mark(third, share, count)


@kernel
def _mark(size: int, share: float, count: int) -> tuple[int, int]:
    expected = size * share
    mark = math.ceil(expected - 2 * math.sqrt(expected))
    return size, mark if 2 * size <= count else 0
