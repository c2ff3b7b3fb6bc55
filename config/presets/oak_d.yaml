# An OAK-D's rectified grey pair, and its IMU if it has one.
#
#   ros2 launch depthai_ros_driver camera.launch.py rectify_rgb:=false \
#       publish_tf_from_calibration:=true \
#       params_file:=$(ros2 pkg prefix --share feature_matching_ros)/config/oak_d_driver.yaml
#
# Before version 2.10.4 of the driver, the topics end in image_raw.
sensor: stereo
image: /oak/left/image_rect
right_image: /oak/right/image_rect
imu: /oak/imu/data
rectify: never  # the camera has done it, whatever the topics are called
