"""Images: reading them, their pixel formats and their limits."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.imaging.colour import ColourConverter
    from feature_matching_ros.imaging.depth import DepthConverter, depth_metres
    from feature_matching_ros.imaging.encodings import GreyConverter
    from feature_matching_ros.imaging.images import read_image, to_grey, write_image
    from feature_matching_ros.imaging.video import VideoDecoder

__all__ = [
    "ColourConverter",
    "DepthConverter",
    "GreyConverter",
    "VideoDecoder",
    "depth_metres",
    "read_image",
    "to_grey",
    "write_image",
]
__getattr__ = lazy_exports(__name__)
