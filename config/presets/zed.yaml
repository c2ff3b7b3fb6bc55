# A ZED's rectified grey pair and IMU, with its own odometry kept off /tf.
#
#   ros2 launch zed_wrapper zed_camera.launch.py camera_model:=zed2i \
#       publish_tf:=false publish_map_tf:=false publish_imu_tf:=true \
#       'param_overrides:=video.publish_left_right:=true;video.publish_gray:=true'
#
# Before version 5.1 of the wrapper, the topics are left_gray/image_rect_gray and
# right_gray/image_rect_gray.
sensor: stereo
image: /zed/zed_node/left/gray/rect/image
right_image: /zed/zed_node/right/gray/rect/image
imu: /zed/zed_node/imu/data
