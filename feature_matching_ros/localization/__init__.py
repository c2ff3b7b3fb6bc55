"""Using maps: place recognition, fixes, and the filter that fuses them with odometry."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.localization.building import Built, build_map
    from feature_matching_ros.localization.dead_reckoning import OdometryReading
    from feature_matching_ros.localization.filter_settings import FilterSettings
    from feature_matching_ros.localization.filter_state import FilterState
    from feature_matching_ros.localization.localizer import Localizer, LocalizerSettings
    from feature_matching_ros.localization.map_file import PhotoMap
    from feature_matching_ros.localization.navigation import NavigationFilter, Verdict
    from feature_matching_ros.localization.verification import Fix

__all__ = [
    "Built",
    "FilterSettings",
    "FilterState",
    "Fix",
    "Localizer",
    "LocalizerSettings",
    "NavigationFilter",
    "OdometryReading",
    "PhotoMap",
    "Verdict",
    "build_map",
]
__getattr__ = lazy_exports(__name__)
