# A RealSense's colour image, with the depth aligned to it, and its IMU if it has one.
#
#   ros2 launch realsense2_camera rs_launch.py align_depth.enable:=true enable_sync:=true \
#       rgb_camera.color_profile:=640x480x30 \
#       enable_gyro:=true enable_accel:=true unite_imu_method:=2
sensor: rgbd
image: /camera/camera/color/image_raw
depth_image: /camera/camera/aligned_depth_to_color/image_raw
imu: /camera/camera/imu
