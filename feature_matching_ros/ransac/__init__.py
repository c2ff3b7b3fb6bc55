"""RANSAC: one loop, and a file for each model. A model is compiled when it is first used."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.ransac.absolute_pose import AbsolutePose
    from feature_matching_ros.ransac.affine import Affine
    from feature_matching_ros.ransac.essential import Essential
    from feature_matching_ros.ransac.fitting import Fit, iterations_needed, ransac
    from feature_matching_ros.ransac.fundamental import Fundamental
    from feature_matching_ros.ransac.homography import Homography
    from feature_matching_ros.ransac.line import Line
    from feature_matching_ros.ransac.model import Model
    from feature_matching_ros.ransac.rigid import Rigid
    from feature_matching_ros.ransac.similarity import Similarity
    from feature_matching_ros.ransac.translation import Translation

__all__ = [
    "AbsolutePose",
    "Affine",
    "Essential",
    "Fit",
    "Fundamental",
    "Homography",
    "Line",
    "Model",
    "Rigid",
    "Similarity",
    "Translation",
    "iterations_needed",
    "ransac",
]
__getattr__ = lazy_exports(__name__)
