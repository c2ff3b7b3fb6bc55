"""The road's slope under each vehicle of one image, from the other vehicles.

The slope is a Gaussian process over the bearing: vehicles in one direction stand on one lane.
"""

import numpy as np

SLOPE_SIGMA_RAD = 0.011  # the road's slope and our own pitching
CROSS_SLOPE_SIGMA_RAD = 0.015  # the road's camber and the camera's roll
_OWN_SIGMA_RAD = 0.003  # a kerb or a dip, which no neighbour shares
_CORRELATION_BEARING = 0.4  # y / x, over which the slope's correlation falls to 1 / e
_OUTLIER_SIGMAS = 2.0


def slope_sigmas(bearings: np.ndarray) -> np.ndarray:
    """Of the road at each bearing (y / x), before any vehicle is seen."""
    return np.hypot(SLOPE_SIGMA_RAD, CROSS_SLOPE_SIGMA_RAD * bearings)


def slopes_from_neighbours(
    bearings: np.ndarray, measured: np.ndarray, variances: np.ndarray, pitch_sigma_rad: float
) -> tuple[np.ndarray, np.ndarray]:
    """The slope under each of n vehicles and its sigma, without the vehicle's own measurement.

    `measured` are the slopes that the vehicles' sizes imply, or NaN.
    """
    bearings, is_known = np.nan_to_num(bearings), np.isfinite(measured)
    correlations = np.exp(-np.abs(bearings - bearings[:, None]) / _CORRELATION_BEARING)
    prior = SLOPE_SIGMA_RAD**2 * correlations + pitch_sigma_rad**2
    prior += CROSS_SLOPE_SIGMA_RAD**2 * bearings * bearings[:, None]
    measured = np.where(is_known, measured, 0.0)
    # A box that is far off the road, such as a false one, counts less.
    excess = (measured / _OUTLIER_SIGMAS) ** 2 - prior.diagonal()
    noise = np.where(is_known, np.maximum(variances, excess), 1.0)
    # Leave-one-out predictions: Rasmussen and Williams (2006), equation 5.12.
    precision = np.linalg.inv(prior + np.diag(noise + _OWN_SIGMA_RAD**2))
    left_out = 1 / precision.diagonal()
    return measured - precision @ measured * left_out, np.sqrt(left_out - noise)
