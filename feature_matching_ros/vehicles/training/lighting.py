"""Photometric augmentation: random changes of light, paint and camera, which move no box."""

import math

import cv2
import numpy as np

NIGHT_LEVEL = 45
_LEVELS = np.arange(256)


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    """A random factor: halving is as likely as doubling."""
    return math.exp(random.uniform(math.log(low), math.log(high)))


def relit(grey: np.ndarray, random: np.random.Generator) -> np.ndarray:
    tones = _tone_curve(random)
    if grey[::8, ::8].mean() < NIGHT_LEVEL:  # any darker, and its vehicles would be invisible
        tones = np.maximum(tones, 0.8 * _LEVELS).astype(np.uint8)
    return _degraded(cv2.LUT(grey, tones), random)


def _tone_curve(random: np.random.Generator) -> np.ndarray:
    tones = _LEVELS / 255
    if random.random() < 0.12:
        # Shuffling the lighter tones repaints a car; its tyres and its shadow stay dark.
        painted = [0, random.uniform(0.04, 0.4), *random.uniform(0.15, 1, 3)]
        tones = np.interp(_LEVELS, [0, 30, 80, 160, 255], painted)
    tones **= log_uniform(random, 0.7, 1.35)
    if random.random() < 0.4:
        gain = log_uniform(random, 0.45, 1.5)
        tones = tones * gain + random.random() ** 2 * max(1 - gain, 0) * 0.6  # haze
    return np.clip(255 * tones + 0.5, 0, 255).astype(np.uint8)


def _degraded(grey: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Blur or sharpening, and sensor noise."""
    if random.random() < 0.08:
        across, down = log_uniform(random, 0.5, 1.2), log_uniform(random, 0.5, 1)
        grey = cv2.GaussianBlur(grey, (5, 5), across, sigmaY=down)
    elif random.random() < 0.2:
        grey = cv2.addWeighted(grey, 1.7, cv2.blur(grey, (3, 3)), -0.7, 0)
    if random.random() < 0.1:
        amplitude = int(random.integers(1, 7))
        noise = random.integers(0, 2 * amplitude + 1, grey.shape, np.uint8)
        grey = cv2.addWeighted(grey, 1, noise, 1, -amplitude)
    return grey
