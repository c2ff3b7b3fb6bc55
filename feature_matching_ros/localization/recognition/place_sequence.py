"""Place recognition over a run of images, after SeqSLAM (Milford and Wyeth 2012)."""

import numpy as np

_PRIOR_CLUTTER = 0.3  # of the average photo's, so that a photo with few votes does not stand out
_MEMORY = 0.9  # the share of its evidence that a place passes on to the next image
_MAX_STEP = 2  # keyframes from one image to the next
_BASELINE_RATE = 0.03


class PlaceSequence:
    """Adds up each image's votes along the map's route, whose keyframes are numbered in order.

    At night or from another lane, one image seldom tells the place, but a run of them does.
    """

    def __init__(self, photo_count: int) -> None:
        self._evidence = np.zeros(photo_count)
        self._baseline = np.zeros(photo_count)  # some photos look a little like every image

    def rank(self, votes: np.ndarray, count: int) -> list[int]:
        """Takes the next image's `photo_votes`. Returns the likeliest photos' ids, best first."""
        if not votes.any():
            return []
        # True matches agree on the image's rotation. The other bins show what chance gives.
        clutter = votes.mean(axis=1)
        contrast = votes.max(axis=1) / (clutter + _PRIOR_CLUTTER * clutter.mean())
        surprise = (contrast - contrast.mean()) / max(contrast.std(), 1e-6) - self._baseline
        self._baseline += _BASELINE_RATE * surprise
        before = np.pad(self._evidence, (_MAX_STEP, 0))
        origins = np.lib.stride_tricks.sliding_window_view(before, len(surprise))
        self._evidence = surprise + _MEMORY * origins.max(axis=0)
        return np.argsort(-self._evidence)[:count].tolist()
