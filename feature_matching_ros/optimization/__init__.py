"""Lie groups and robust least squares: the pose refiner and the pose graph."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.optimization.pose_graph import Edge, EdgeKind, PoseGraph, RelativePose
    from feature_matching_ros.optimization.pose_refinement import (
        RefinedPose,
        refine_pose,
        reprojection_chi_squared,
    )

__all__ = [
    "Edge",
    "EdgeKind",
    "PoseGraph",
    "RefinedPose",
    "RelativePose",
    "refine_pose",
    "reprojection_chi_squared",
]
__getattr__ = lazy_exports(__name__)
