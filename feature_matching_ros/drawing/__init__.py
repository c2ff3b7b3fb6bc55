"""Draws the nodes' results over images, and writes videos."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.drawing.overlay import Overlay, annotate
    from feature_matching_ros.drawing.video import video_file

__all__ = ["Overlay", "annotate", "video_file"]
__getattr__ = lazy_exports(__name__)
