"""Features that are the same at any heading, scale and exposure, as 256 bits each."""

import dataclasses
import functools
import math

import cv2
import numpy as np

from feature_matching_ros.features.blob_histograms import HISTOGRAM_SIZE, described_blobs
from feature_matching_ros.support import lanes
from feature_matching_ros.support.kernels import borrowing

BITS = 256
FEATURE = np.dtype(
    [
        ("descriptor", np.uint8, BITS // 8),
        ("u", np.float32),
        ("v", np.float32),
        ("size", np.float32),  # the blob's sigma, in pixels
        ("angle", np.float32),
    ]
)
MAX_PIXELS = 500_000  # larger images are shrunk to this, which bounds the time a frame
_LANES = 16


@dataclasses.dataclass(frozen=True)
class Describer:
    """Each bit is the side of a plane on which a blob's histogram lies.

    A map stores its planes, so that a camera is always described as the map's photos were.
    """

    METHOD = "hessian-histogram-256"

    planes: np.ndarray  # float32, a column for each bit: the normal, then the offset

    @classmethod
    @functools.cache
    def for_new_map(cls) -> "Describer":
        """Planes that halve the histograms of a random scene, and do so nearly independently."""
        random = np.random.RandomState(0)
        scenes = (_random_scene(random) for _ in range(4))
        histograms = np.vstack([described_blobs(scene, 4000)[1] for scene in scenes])
        variances, axes = np.linalg.eigh(np.cov(histograms.T))
        # Whitening in full would amplify the axes that hold only noise.
        whitening = axes * (variances + variances.mean()) ** -0.5 @ axes.T
        shape = (BITS // HISTOGRAM_SIZE, HISTOGRAM_SIZE, HISTOGRAM_SIZE)
        normals = whitening @ np.hstack([np.linalg.qr(m)[0] for m in random.normal(size=shape)])
        return cls(np.vstack([normals, histograms.mean(axis=0) @ normals]).astype(np.float32))

    def describe(
        self,
        image: np.ndarray,
        count: int,
        mask: np.ndarray | None = None,
        octave_count: int | None = None,
    ) -> np.ndarray:
        """About `count` rows of FEATURE for a grey image, where its mask is not zero."""
        height, width = image.shape
        shrink = shrinking(image.shape)
        if shrink > 1:
            image = _shrunk(image, (max(1, round(width / shrink)), max(1, round(height / shrink))))
            if mask is not None:
                mask = (mask != 0).view(np.uint8)
                mask = cv2.resize(mask, image.shape[::-1], interpolation=cv2.INTER_NEAREST)
        frames, histograms = described_blobs(image, count, mask, octave_count)
        features = np.empty(len(frames), FEATURE)
        features["descriptor"] = self.bits(histograms)
        features["u"] = (frames[:, 0] + 0.5) * (width / image.shape[1]) - 0.5
        features["v"] = (frames[:, 1] + 0.5) * (height / image.shape[0]) - 0.5
        features["size"], features["angle"] = frames[:, 2] * shrink, frames[:, 3]
        return features

    def bits(self, histograms: np.ndarray) -> np.ndarray:
        """As `np.packbits` packs them. ROS machines often have only the slow reference BLAS."""
        words = np.empty((len(histograms), BITS // _LANES), "<u2")
        _sides(histograms, self._planes_by_word, words)
        return words.view(np.uint8)

    @functools.cached_property
    def _planes_by_word(self) -> np.ndarray:
        lowest_bit_first = self.planes[:, np.arange(BITS) ^ 7]
        return lowest_bit_first.reshape(len(self.planes), -1, _LANES).transpose(1, 0, 2).copy()


@borrowing
def _sides(histograms: np.ndarray, planes: np.ndarray, words: np.ndarray) -> None:
    """Four histograms at a time, summed in registers."""
    last = len(histograms) - 1
    for row in range(0, len(histograms), 4):
        rows = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
        for word in range(len(planes)):
            offsets = lanes.load(planes[word], HISTOGRAM_SIZE * _LANES, _LANES)
            a = b = c = d = offsets * 0
            for at in range(HISTOGRAM_SIZE):
                normals = lanes.load(planes[word], at * _LANES, _LANES)
                a += normals * histograms[rows[0], at]
                b += normals * histograms[rows[1], at]
                c += normals * histograms[rows[2], at]
                d += normals * histograms[rows[3], at]
            for index, heights in enumerate((a, b, c, d)):
                words[rows[index], word] = lanes.bits(heights > offsets)


def shrinking(shape: tuple[int, ...]) -> float:
    """By how much each side of an image is shrunk before it is described."""
    return max(1.0, math.sqrt(math.prod(shape) / MAX_PIXELS))


def _shrunk(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """INTER_AREA is slow but for halving, and the first blur hides what INTER_LINEAR aliases."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] % 2 == image.shape[1] % 2 == 0:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    mild = image.shape[1] < 2 * size[0]
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR if mild else cv2.INTER_AREA)


def _random_scene(random: np.random.RandomState, side: int = 512) -> np.ndarray:
    """Overlapping shapes of all sizes, whose statistics are close to those of photos."""
    scene = np.full((side, side), 128, np.uint8)
    for radius in np.sort(3 / np.sqrt(random.uniform(1e-3, 1, 5000)))[::-1]:
        corners = random.uniform(0, side, 2) + random.normal(0, radius, (3, 2))
        cv2.fillConvexPoly(scene, corners.astype(np.int32), random.uniform(40, 215), cv2.LINE_AA)
    return scene
