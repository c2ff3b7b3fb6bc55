"""Depth images as metres."""

import numpy as np

from feature_matching_ros.support.errors import InputError

METRES_PER_UNIT = {"16UC1": 1e-3, "mono16": 1e-3, "32FC1": 1.0}  # REP 118
# No depth camera sees only things that are nearer or farther than these.
_NEAREST_M, _FARTHEST_M = 0.05, 150.0
_MIN_SAMPLES = 50


def depth_metres(pixels: np.ndarray, encoding: str, unit_m: float = 0.0) -> np.ndarray:
    """Float32 metres. Unknown depth stays 0, NaN or infinite. `unit_m` overrides the encoding's."""
    if encoding not in METRES_PER_UNIT:
        raise InputError(f"depth must be 16UC1 millimetres or 32FC1 metres, not {encoding}")
    metres = np.multiply(pixels, unit_m or METRES_PER_UNIT[encoding], dtype=np.float32)
    if pixels.dtype == np.uint16:
        metres[pixels == 0xFFFF] = 0  # where sensors saturate
    return metres


class DepthConverter:
    """`depth_metres` for one camera, which refuses frames until one is plausible in metres."""

    def __init__(self, unit_m: float = 0.0) -> None:
        self._unit_m, self._is_plausible = unit_m, bool(unit_m)

    def convert(self, pixels: np.ndarray, encoding: str) -> np.ndarray:
        metres = depth_metres(pixels, encoding, self._unit_m)
        if not self._is_plausible:
            self._check_unit(metres[::4, ::4], encoding)
        return metres

    def _check_unit(self, metres: np.ndarray, encoding: str) -> None:
        known = metres[(metres > 0) & np.isfinite(metres)]
        if len(known) < _MIN_SAMPLES:
            return
        near, median, far = np.percentile(known, (5, 50, 95))
        if far < _NEAREST_M or (near > _FARTHEST_M / 3 and median > _FARTHEST_M):
            raise InputError(
                f"the {encoding} depth reads {near:.3g} to {far:.4g} m, so its unit is probably "
                f"not {METRES_PER_UNIT[encoding]:g} m: set depth_unit_m, to 0.001 for "
                "millimetres or 1 for metres"
            )
        self._is_plausible = True
