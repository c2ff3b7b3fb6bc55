"""What a model learns from."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Frame:
    name: str
    grey: np.ndarray
    vehicles: np.ndarray  # boxes
    ignored: np.ndarray  # boxes that count neither way: hidden vehicles, trams, DontCare


@dataclasses.dataclass(frozen=True)
class Crops:
    """Grey pictures that a vehicle fills, and others with none."""

    vehicles: list[np.ndarray] = dataclasses.field(default_factory=list)
    others: list[np.ndarray] = dataclasses.field(default_factory=list)
