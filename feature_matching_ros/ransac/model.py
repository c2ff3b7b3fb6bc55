"""The interface of a model: a user's in NumPy, or one of ours in kernels."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from feature_matching_ros.ransac.loop import Options, Search, SearchResult, assemble
from feature_matching_ros.ransac.significance import mismatched_pairs
from feature_matching_ros.support.errors import InputError

_NOISE_THRESHOLDS = 3.0


class BaseModel:
    """What `ransac` needs to know of any model."""

    sample_size: int  # the fewest pairs that determine it
    widths: tuple[int, int] | None = None  # the columns of source and target, if they are fixed
    max_iterations = 10_000
    centred = (False, False)  # whether the kernels need source and target centred on their means
    rejects_collinear = False  # whether collinear targets are degenerate

    def prepare(self, data: np.ndarray, threshold: float) -> float:
        """May change the units of `data`, in place. Returns the threshold in the new units."""
        return threshold

    def find(self, data: np.ndarray, source_width: int, options: Options) -> SearchResult:
        raise NotImplementedError

    def squared_errors(
        self, parameters: np.ndarray, data: np.ndarray, source_width: int
    ) -> np.ndarray:
        raise NotImplementedError

    def mismatches(
        self, data: np.ndarray, source_width: int, count: int, inspected: np.ndarray, limit: float
    ) -> np.ndarray:
        """Data that fits no model: the null hypothesis of the test against chance."""
        return mismatched_pairs(data, source_width, count, inspected)

    def finish(self, parameters: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The parameters as users get them. `centre` was subtracted from the rows of the data."""
        return parameters


class Model(BaseModel):
    """A model in plain NumPy: set `sample_size`, and write `fit` and `distances`."""

    def fit(self, source: np.ndarray, target: np.ndarray) -> Any:
        """The least-squares parameters of `sample_size` pairs or more, as an array.

        `source` and `target` have a row for each pair.
        None where the pairs determine none, and a list of arrays where they allow several.
        """
        raise NotImplementedError

    def distances(self, parameters: np.ndarray, source: np.ndarray, target: np.ndarray) -> Any:
        """The (n,) distances of the pairs from the model, in the threshold's units."""
        raise NotImplementedError

    def squared_errors(
        self, parameters: np.ndarray, data: np.ndarray, source_width: int
    ) -> np.ndarray:
        distances = np.asarray(self.distances(parameters, *_split(data, source_width)), float)
        if distances.shape not in ((data.shape[1],), (data.shape[1], 1)):
            raise InputError(
                f"{type(self).__name__}.distances must give one number for each of "
                f"{data.shape[1]} pairs, not an array of {distances.shape}"
            )
        return np.square(distances).ravel()

    def mismatches(
        self, data: np.ndarray, source_width: int, count: int, inspected: np.ndarray, limit: float
    ) -> np.ndarray:
        """With noise added, for a model with no target, or whose target may ignore its source."""
        mismatches = mismatched_pairs(data, source_width, count, inspected[:0])
        noisy = mismatches[source_width:] if source_width < len(data) else mismatches
        noisy += np.random.default_rng(0).normal(0, _NOISE_THRESHOLDS * limit**0.5, noisy.shape)
        return mismatches

    def find(self, data: np.ndarray, source_width: int, options: Options) -> SearchResult:
        def solve(sample: np.ndarray, candidates: list[np.ndarray]) -> int:
            try:
                fitted = self.fit(*_split(sample, source_width))
            except np.linalg.LinAlgError:
                fitted = None
            several = isinstance(fitted, list) and all(isinstance(x, np.ndarray) for x in fitted)
            solutions = [] if fitted is None else fitted if several else [fitted]
            candidates[:] = [np.array(solution, float) for solution in solutions]
            return len(candidates)

        def measure(
            parameters: np.ndarray, pairs: np.ndarray, count: int, errors: np.ndarray
        ) -> None:
            errors[:count] = self.squared_errors(parameters, pairs[:, :count], source_width)

        def refit(parameters: np.ndarray, inliers: np.ndarray) -> np.ndarray:
            fits: list[np.ndarray] = []
            if inliers.shape[1] < self.sample_size or not solve(inliers, fits):
                return parameters
            return min(fits, key=lambda fit: self.squared_errors(fit, inliers, source_width).sum())

        with np.errstate(all="ignore"):  # degenerate samples are part of the method
            return assemble(solve, measure, refit)(data, [np.empty(0)], options)


class CompiledModel(BaseModel):
    """A model in kernels, as `loop` describes them. `homography` shows the pattern."""

    max_iterations = 100_000
    candidates_shape: ClassVar[tuple[int, int]]  # most solutions of a sample, parameters of each
    search: ClassVar[Search]
    measure: ClassVar[Callable[..., None]]

    def find(self, data: np.ndarray, source_width: int, options: Options) -> SearchResult:
        return type(self).search(data, np.empty(self.candidates_shape), options)

    def squared_errors(
        self, parameters: np.ndarray, data: np.ndarray, source_width: int
    ) -> np.ndarray:
        errors = np.empty(data.shape[1])
        type(self).measure(parameters, data, len(errors), errors)
        return errors


def _split(data: np.ndarray, source_width: int) -> tuple[np.ndarray, np.ndarray]:
    return data[:source_width].T, data[source_width:].T
