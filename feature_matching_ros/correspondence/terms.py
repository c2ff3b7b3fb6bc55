"""Which terms the matcher uses."""

from typing import NamedTuple


class Terms(NamedTuple):
    """All are on, but for a benchmark that shows what one is worth."""

    attributes: bool = True  # A
    distances: bool = True  # D
    angles: bool = True  # T
    attribute_sigmas: bool = True  # V; without it, every object has the mean
    position_sigmas: bool = True  # U; likewise
    pair_cost: bool = True  # the penalty on ‖X‖²
    observers: bool = True


ALL_TERMS = Terms()
