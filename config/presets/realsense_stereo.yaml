# A RealSense D400's infrared pair, which has a global shutter on the D435 and D455,
# and its IMU if it has one.
#
#   ros2 launch realsense2_camera rs_launch.py enable_infra1:=true enable_infra2:=true \
#       enable_color:=false enable_depth:=false depth_module.infra_profile:=848x480x30 \
#       enable_gyro:=true enable_accel:=true unite_imu_method:=2
#   ros2 param set /camera/camera depth_module.emitter_enabled 0
#
# The second command turns the projector off: its dots are fixed in the image.
sensor: stereo
image: /camera/camera/infra1/image_rect_raw
right_image: /camera/camera/infra2/image_rect_raw
imu: /camera/camera/imu
