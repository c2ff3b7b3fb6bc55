"""Things that travel with the camera, painted into simulated stereo pairs."""

import cv2
import numpy as np

_RANDOM = np.random.default_rng(0)
_SPOTS = _RANDOM.integers((5, 5), (635, 235), (900, 2)).tolist()
_DOTS = np.random.default_rng(1).integers((0, 0), (640, 240), (3000, 2)).tolist()
_PAINT = cv2.GaussianBlur(_RANDOM.uniform(-1, 1, (240, 700)), (0, 0), 2)
_PAINT = np.clip(127 + 760 * _PAINT, 0, 255).astype(np.uint8)


def hood(left, right, *_):
    left[140:], right[140:] = _PAINT[140:, :640], _PAINT[140:, 50:690]


def hood_in_the_dark(left, right, *_):
    left[:] = right[:] = 5
    hood(left, right)


def dirt(left, *_):
    for spot in _SPOTS[:400]:
        cv2.circle(left, spot, 2, 0, -1)


def dense_dots(left, right, *_):
    for u, v in _DOTS:
        cv2.circle(left, (u, v), 1, 255, -1)
        cv2.circle(right, (u - 6, v), 1, 255, -1)


def projected_dots(left, right, depth_m, camera):
    for u, v in _SPOTS:
        if 0 < depth_m[v, u] < 25:
            for image, at in (
                (left, u),
                (right, u - camera.fx * camera.baseline_m / depth_m[v, u]),
            ):
                cv2.circle(image, (round(16 * at), 16 * v), 16, 255, -1, cv2.LINE_AA, shift=4)


def glare(left, right, *_):
    left[:] = right[:] = 255


def painted(frame, paint, camera):
    """The frame's left and right image, with the paint on."""
    left, right = frame.left.copy(), frame.right.copy()
    paint(left, right, frame.depth_m, camera)
    return left, right
