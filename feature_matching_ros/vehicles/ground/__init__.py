"""From a vehicle's box to its position on the road."""

from feature_matching_ros.vehicles.ground.horizon import Horizon
from feature_matching_ros.vehicles.ground.plane import Ground

__all__ = ["Ground", "Horizon"]
