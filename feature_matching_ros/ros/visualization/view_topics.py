"""The visualizer's topics."""

from nav_msgs.msg import Path
from visualization_msgs.msg import MarkerArray

from feature_matching_ros.ros.messages.debug_images import image_topic
from feature_matching_ros.ros.messages.map_topics import POINT
from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.ros.messages.topics import message_topic

DEBUG_IMAGE = image_topic("debug_image", "bgr8")
MARKERS = message_topic("markers", MarkerArray)
MAP_MARKERS = message_topic("map_markers", MarkerArray, latched=True)
LANDMARKS = table_topic("landmarks", POINT, version=None)
PATH = message_topic("path", Path)
