"""Whether an image shows the distortion that its calibration names."""

import dataclasses

import cv2
import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.checks.straight_lines import find_arcs, is_decisive, votes

_FISHEYE_VIEW_DEG = 110.0  # across the diagonal, if it were a pinhole camera
_BARREL_K1, _MAX_TANGENTIAL = -0.1, 0.005  # a fisheye's curve has a k1 of about -1/3


def relabelled(calibration: Calibration) -> Calibration | None:
    """Swaps the model between `plumb_bob` and `equidistant`. None if the coefficients forbid it."""
    if any(calibration.d[4:]):
        return None
    if not (calibration.has_distortion or _is_wide(calibration)):
        return None
    model = "plumb_bob" if calibration.distortion_model == "equidistant" else "equidistant"
    return dataclasses.replace(calibration, distortion_model=model, d=calibration.d[:4])


def has_fisheye_terms(calibration: Calibration) -> bool:
    """Whether the numbers of a `plumb_bob` lens make sense only as a fisheye's four radial terms.

    As `plumb_bob`, they would be of a very wide lens with no barrel distortion, badly decentred.
    """
    k1, _, p1, p2, *others = calibration.d
    is_polynomial = calibration.distortion_model != "equidistant" and not any(others)
    is_decentred = max(abs(p1), abs(p2)) >= _MAX_TANGENTIAL
    return is_polynomial and is_decentred and k1 > _BARREL_K1 and _is_wide(calibration)


def best_lens(image: np.ndarray, lenses: dict[str, Calibration | None]) -> str:
    """The name of the lens that straight edges show. None stands for an undistorted image.

    The first lens is the presumed one, which another must clearly beat. Empty if it is undecided.
    """
    arcs = find_arcs(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
    presumed, *others = lenses
    counts = {name: votes(arcs, lenses[presumed], lenses[name]) for name in others}
    winners = [name for name, (against, for_it) in counts.items() if is_decisive(for_it, against)]
    if winners:
        return max(winners, key=lambda name: counts[name][1])
    return presumed if all(is_decisive(*count) for count in counts.values()) else ""


def _is_wide(calibration: Calibration) -> bool:
    half_diagonal = np.hypot(calibration.width, calibration.height) / 2
    return bool(half_diagonal > calibration.k[0] * np.tan(np.radians(_FISHEYE_VIEW_DEG / 2)))
