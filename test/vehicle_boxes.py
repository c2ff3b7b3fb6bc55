"""The boxes of vehicles at known places, as a mounted camera sees them."""

import itertools

import numpy as np

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.vehicles import Detections, Ground

SIZE = (1242, 375)
IMAGE = np.full(SIZE[::-1], 100, np.uint8)
CAMERA = Camera(720, 720, 620, 180)
CAR = np.array([100.0, 150, 180, 210])


def seen(*boxes, score=0.9):
    boxes, scores = np.reshape(boxes, (-1, 4)).astype(float), np.full(len(boxes), score)
    return Detections(boxes, scores, boxes, scores)


def outline(ground, x, y, size=(4.1, 1.7, 1.55)):
    """The box of a car that stands along the base frame's x."""
    corners = np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0, 1)))) * size
    corners += (x, y, ground.base_from_camera[2, 3] - ground.height_m)
    pixels = CAMERA.project(poses.transform(poses.inverse(ground.base_from_camera), corners)) + 0.5
    return np.hstack([pixels.min(axis=0), pixels.max(axis=0)])


def mounted(roll=0.0, pitch=0.0, yaw=0.0):
    base_from_body = poses.pose_from(poses.rotation_from_rpy(roll, pitch, yaw), (1, 0.3, 1.6))
    return Ground(CAMERA, 1.6, base_from_body @ poses.BODY_FROM_OPTICAL)
