"""Whether a depth image's edges lie on its image's edges, or on those of another field of view."""

import cv2
import numpy as np

_WIDTH_PX = 160
_SCALES = np.exp(0.04 * np.arange(-12, 13))  # of the depth, about the image's centre
# A Kinect's two cameras differ by 11 %, and some data sets leave that. It costs little accuracy.
_ALIGNED, _UNALIGNED = np.log(1.14), np.log(1.2)
_MAX_SHIFT_PX = 8
_MIN_CORRELATION, _MIN_LEAD = 0.15, 2.0


def depth_scale(grey: np.ndarray, depth_m: np.ndarray) -> float | None:
    """How much larger things are in the image than in the depth: 1 if the two are about aligned.

    None if the scene has too few edges in depth to tell.
    """
    scores = _correlations(grey, depth_m)
    near = scores[abs(np.log(_SCALES)) < _ALIGNED].max()
    far = np.where(abs(np.log(_SCALES)) > _UNALIGNED, scores, 0)
    if far.max() > max(_MIN_CORRELATION, _MIN_LEAD * near):
        return float(_SCALES[far.argmax()])
    return 1.0 if near > max(_MIN_CORRELATION, far.max()) else None


def _correlations(grey: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
    """At each scale, the best correlation of the two edge maps over small shifts."""
    height = round(_WIDTH_PX * grey.shape[0] / grey.shape[1])
    if min(height, *grey.shape) < 4 * _MAX_SHIFT_PX or height > 4 * _WIDTH_PX:
        return np.zeros(len(_SCALES))
    size = _WIDTH_PX, height
    image_edges = _ridges(_gradients(cv2.resize(grey, size, interpolation=cv2.INTER_AREA)), 20)
    depth_m = cv2.resize(depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)
    is_known = (depth_m > 0) & np.isfinite(depth_m)
    inverse = np.divide(1, depth_m, out=np.zeros_like(depth_m), where=is_known)
    jumps = _gradients(inverse) / (cv2.blur(inverse, (3, 3)) + 1e-6)[..., None]
    depth_edges = _ridges(np.maximum(jumps - 0.1, 0), 0.2)
    scores, inner = [], np.s_[_MAX_SHIFT_PX:-_MAX_SHIFT_PX, _MAX_SHIFT_PX:-_MAX_SHIFT_PX]
    for scale in _SCALES:
        zoom = cv2.getRotationMatrix2D(((size[0] - 1) / 2, (size[1] - 1) / 2), 0, scale)
        scaled = cv2.warpAffine(depth_edges, zoom, size)[inner]
        scores.append(cv2.matchTemplate(image_edges, scaled, cv2.TM_CCORR_NORMED).max())
    return np.array(scores)


def _gradients(image: np.ndarray) -> np.ndarray:
    """Absolute, along x and along y, as two channels."""
    return abs(np.dstack([cv2.Sobel(image, cv2.CV_32F, x, 1 - x, scale=0.25) for x in (1, 0)]))


def _ridges(gradients: np.ndarray, strong: float) -> np.ndarray:
    """Strong edges count alike, and an evenly textured region counts as nothing."""
    saturated = (gradients / (gradients + strong)).astype(np.float32)
    return cv2.GaussianBlur(saturated, (0, 0), 0.7) - cv2.GaussianBlur(saturated, (0, 0), 2.5)
