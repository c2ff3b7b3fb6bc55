"""The layers of the detection network.

The products are our own kernels: ROS machines often have the slow reference BLAS, and OpenBLAS's
idle threads would use more CPU than the whole detector.
"""

from feature_matching_ros.vehicles.convolution.feature_maps import empty_maps, standardise
from feature_matching_ros.vehicles.convolution.layer import Convolution

__all__ = ["Convolution", "empty_maps", "standardise"]
