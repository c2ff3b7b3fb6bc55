"""A replay's scores, result files and report."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.evaluation.drift import Drift
    from feature_matching_ros.evaluation.result_files import write_results
    from feature_matching_ros.evaluation.results import FrameResult, Results
    from feature_matching_ros.evaluation.summary import summarise
    from feature_matching_ros.evaluation.trajectory_error import absolute_trajectory_error

__all__ = [
    "Drift",
    "FrameResult",
    "Results",
    "absolute_trajectory_error",
    "summarise",
    "write_results",
]
__getattr__ = lazy_exports(__name__)
