"""The visualizer's topics."""

import numpy as np
from nav_msgs.msg import Path
from visualization_msgs.msg import MarkerArray

from feature_matching_ros.ros.messages.debug_images import image_topic
from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.ros.messages.topics import message_topic

LANDMARK = np.dtype([("x", "f4"), ("y", "f4"), ("z", "f4")])

DEBUG_IMAGE = image_topic("debug_image", "bgr8")
MARKERS = message_topic("markers", MarkerArray)
LANDMARKS = table_topic("landmarks", LANDMARK, version=None)
PATH = message_topic("path", Path)
