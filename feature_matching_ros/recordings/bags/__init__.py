"""ROS 2 and ROS 1 bags, read without ROS."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.recordings.bags.files import Bag
    from feature_matching_ros.recordings.bags.types import typestore

__all__ = ["Bag", "typestore"]
__getattr__ = lazy_exports(__name__)
