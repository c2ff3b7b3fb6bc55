"""Which of our objects another observer sees too, with no shared frame."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.correspondence.answers import Answer
    from feature_matching_ros.correspondence.matcher import (
        Correspondences,
        MatcherSettings,
        correspond,
    )
    from feature_matching_ros.correspondence.sightings import Sighting
    from feature_matching_ros.correspondence.streams import ObjectStreams, StreamSettings
    from feature_matching_ros.correspondence.view import View

__all__ = [
    "Answer",
    "Correspondences",
    "MatcherSettings",
    "ObjectStreams",
    "Sighting",
    "StreamSettings",
    "View",
    "correspond",
]
__getattr__ = lazy_exports(__name__)
