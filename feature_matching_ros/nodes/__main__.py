"""`python -m feature_matching_ros.nodes NODE... [--ros-args ...]` runs nodes in this process."""

from feature_matching_ros.nodes.main import composed

composed()
