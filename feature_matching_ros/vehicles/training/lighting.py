"""Random changes of light, paint and camera, which move no box."""

import math

import cv2
import numpy as np

_LEVELS = np.arange(256)


def between(random: np.random.Generator, low: float, high: float) -> float:
    """A random factor: halving is as likely as doubling."""
    return math.exp(random.uniform(math.log(low), math.log(high)))


def relit(grey: np.ndarray, reflection: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """`reflection` is another picture of the same size."""
    if random.random() < 0.5:
        share = random.uniform(0, 0.3)
        grey = cv2.addWeighted(grey, 1 - share, reflection, share, 0)
    if random.random() < 0.5:
        spots = np.array(grey.shape) // random.integers(8, 40) + 2
        shade = cv2.resize(random.integers(90, 255, spots, np.uint8), grey.shape[::-1])
        grey = cv2.multiply(grey, shade, scale=1 / 180)
    return _photographed(cv2.LUT(grey, _tone_curve(random)), random)


def _tone_curve(random: np.random.Generator) -> np.ndarray:
    tones = _LEVELS / 255
    if random.random() < 0.35:
        # Shuffling the lighter tones repaints a car; its tyres and its shadow stay dark.
        painted = [0, random.uniform(0.04, 0.47), *random.uniform(0.08, 1, 3)]
        tones = np.interp(_LEVELS, [0, 30, 80, 160, 255], painted)
    tones **= between(random, 0.55, 1.6)
    if random.random() < 0.5:
        gain = between(random, 0.35, 1.4)
        tones = tones * gain + random.random() ** 2 * max(1 - gain, 0) * 0.6  # haze
    return np.clip(255 * tones + 0.5, 0, 255).astype(np.uint8)


def _photographed(grey: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if random.random() < 0.25:
        across, down = between(random, 0.5, 1.4), between(random, 0.5, 1)
        grey = cv2.GaussianBlur(grey, (5, 5), across, sigmaY=down)
    elif random.random() < 0.4:
        grey = cv2.addWeighted(grey, 1.7, cv2.blur(grey, (3, 3)), -0.7, 0)
    if random.random() < 0.2:
        reach = int(random.integers(2, 9))
        noise = random.integers(0, 2 * reach + 1, grey.shape, np.uint8)
        grey = cv2.addWeighted(grey, 1, noise, 1, -reach)
    if random.random() < 0.2:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(20, 70))]
        grey = np.asarray(
            cv2.imdecode(cv2.imencode(".jpg", grey, quality)[1], cv2.IMREAD_GRAYSCALE)
        )
    return grey
