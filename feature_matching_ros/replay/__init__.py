"""Plays a recording through the nodes and writes the results."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.replay.player import ReplayOptions, replay

__all__ = ["ReplayOptions", "replay"]
__getattr__ = lazy_exports(__name__)
