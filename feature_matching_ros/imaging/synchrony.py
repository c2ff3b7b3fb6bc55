"""How far apart the stamps of one exposure's two images may be, live and in recordings."""

SYNC_TOLERANCE_S = 0.012
_MAX_SHARE_OF_PERIOD = 0.35  # further apart, two stamps may be of neighbouring exposures


def tolerance_at(given_s: float, period_s: float) -> float:
    return min(given_s, _MAX_SHARE_OF_PERIOD * period_s)
