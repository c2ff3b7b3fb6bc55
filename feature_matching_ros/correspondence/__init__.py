"""Which of our objects another observer sees too, with no shared frame."""

from feature_matching_ros.correspondence.matcher import (
    Correspondences,
    MatcherSettings,
    correspond,
)
from feature_matching_ros.correspondence.view import View

__all__ = ["Correspondences", "MatcherSettings", "View", "correspond"]
