# An OAK-D's rectified grey pair.
#
#   ros2 launch depthai_ros_driver camera.launch.py rectify_rgb:=false \
#       params_file:=$(ros2 pkg prefix --share feature_matching_ros)/config/oak_d_driver.yaml
sensor: stereo
image: /oak/left/image_raw
right_image: /oak/right/image_raw
rectify: never  # the camera has done it, whatever the topics are called
