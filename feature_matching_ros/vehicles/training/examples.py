"""What a model learns from."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Frame:
    """A labelled image. Boxes are rows of left, top, right and bottom, in pixels."""

    name: str
    grey: np.ndarray
    vehicles: np.ndarray  # (n, 4)
    is_truck: np.ndarray  # (n,)
    ignored: np.ndarray  # (m, 4): neither vehicle nor background, such as trams and DontCare
    dataset: int = 0  # which of the given data sets it is from


@dataclasses.dataclass(frozen=True)
class Crops:
    """Grey images that a vehicle fills, and others with no vehicle."""

    vehicles: list[np.ndarray] = dataclasses.field(default_factory=list)
    others: list[np.ndarray] = dataclasses.field(default_factory=list)
