"""Pairs with known truth for every RANSAC model, for the tests and the benchmark."""

import dataclasses
from collections.abc import Callable

import numpy as np

from feature_matching_ros import ransac as models
from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.ransac.model import BaseModel

CAMERA = Camera(700.0, 700.0, 640.0, 360.0)
SIZE = (1280, 720)
NAMES = (
    "Line",
    "Translation",
    "Similarity",
    "Affine",
    "Homography",
    "Fundamental",
    "Essential",
    "AbsolutePose",
    "Rigid",
)


@dataclasses.dataclass
class Problem:
    model: BaseModel
    source: np.ndarray
    target: np.ndarray | None
    is_inlier: np.ndarray
    truth: np.ndarray
    error: Callable[[np.ndarray], float]  # of parameters: their RMS distance on noiseless pairs


def homogeneous(points):
    return np.column_stack([points, np.ones(len(points))])


def mapped(matrix, points):
    images = homogeneous(points) @ matrix.T
    return images[:, :2] / images[:, 2:]


def rms(gaps):
    return float(np.sqrt(np.square(gaps).sum() / len(gaps)))


def sampson(matrix, source, target):
    lines, back = homogeneous(source) @ matrix.T, homogeneous(target) @ matrix
    norms = np.linalg.norm(np.column_stack([lines[:, :2], back[:, :2]]), axis=1)
    return (homogeneous(target) * lines).sum(axis=1) / norms


def problem(name, count, outlier_share, seed=0, noise=1.0):
    """The outliers come first, which would mislead a search that previewed the first rows."""
    random = np.random.default_rng(seed)
    pixels = random.uniform(0, SIZE, (count, 2))
    source, clean, truth, error = _noiseless(name, pixels, random)
    target = clean + random.normal(0, noise, clean.shape)
    wrong = round(count * outlier_share)
    box = (clean.min(axis=0), clean.max(axis=0)) if name == "Rigid" else (0, SIZE)
    target[:wrong] = random.uniform(*box, (wrong, target.shape[1]))
    model = getattr(models, name)(*[CAMERA] * (name in ("Essential", "AbsolutePose")))
    pair = (target, None) if name == "Line" else (source, target)
    return Problem(model, *pair, np.arange(count) >= wrong, truth, error)


def _noiseless(name, pixels, random):
    if name == "Line":
        angle = random.uniform(0, np.pi)
        normal = np.array([np.cos(angle), np.sin(angle)])
        line = np.append(normal, -normal @ (640, 360))
        on_it = pixels - (homogeneous(pixels) @ line)[:, None] * normal
        return None, on_it, line, lambda found: rms(homogeneous(on_it) @ found)
    if name in NAMES[1:5]:
        matrix = _planar_map(name, random)
        images = mapped(matrix, pixels)
        return pixels, images, matrix, lambda found: rms(mapped(found, pixels) - images)
    points = homogeneous(CAMERA.normalise(pixels)) * random.uniform(5, 30, (len(pixels), 1))
    if name in ("AbsolutePose", "Rigid"):
        pose = poses.exp(random.normal(0, 1, 6))
        points *= 20 if name == "Rigid" else 1
        world = poses.transform(poses.inverse(pose), points)
        see = CAMERA.project if name == "AbsolutePose" else np.asarray
        return (
            world,
            see(points),
            pose,
            lambda found: rms(see(poses.transform(found, world)) - see(points)),
        )
    direction = random.normal(size=3)
    rotation = poses.rotation_from_vector(random.normal(0, 0.08, 3))
    pose = poses.pose_from(rotation, direction / np.linalg.norm(direction))
    images = CAMERA.project(poses.transform(pose, points))
    to_rays = np.linalg.inv(CAMERA.matrix) if name == "Essential" else np.eye(3)
    return (
        pixels,
        images,
        pose,
        lambda found: rms(sampson(to_rays.T @ found @ to_rays, pixels, images)),
    )


def _planar_map(name, random):
    matrix = np.eye(3)
    matrix[:2, 2] = random.normal(0, 50, 2)
    if name != "Translation":
        cosine, sine = random.normal((1, 0), 0.15)
        matrix[:2, :2] = [[cosine, -sine], [sine, cosine]]
    if name in ("Affine", "Homography"):
        matrix[:2, :2] += random.normal(0, 0.1, (2, 2))
    if name == "Homography":
        matrix[2, :2] = random.uniform(-2e-4, 2e-4, 2)
    return matrix
