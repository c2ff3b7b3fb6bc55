"""A patterned plane, and views of it with known motions."""

import cv2
import numpy as np

MOTIONS = {
    "translation": np.array([[1, 0, 12.3], [0, 1, -7.6], [0, 0, 1]]),
    "similarity": np.array([[1.03, -0.05, 6], [0.05, 1.03, -15], [0, 0, 1]]),
    "affine": np.array([[1.04, 0.06, -12], [0.02, 0.97, 5], [0, 0, 1]]),
    "homography": np.array([[1.02, 0.03, -4], [-0.02, 1.01, 8], [8e-5, -6e-5, 1]]),
}


def pattern(seed=0, size=(480, 360)):
    random, image = np.random.default_rng(seed), np.full(size[::-1], 128, np.uint8)
    for radius in np.sort(random.uniform(4, 20, image.size // 100))[::-1]:
        corners = random.uniform(0, size) + random.normal(0, radius, (3, 2))
        cv2.fillConvexPoly(image, corners.astype(np.int32), random.uniform(20, 235), cv2.LINE_AA)
    return cv2.GaussianBlur(image, (0, 0), 0.7)


def seen_through(image, matrix):
    return cv2.warpPerspective(image, matrix, image.shape[::-1], borderValue=128)
