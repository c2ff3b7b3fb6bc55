# A RealSense D400's infrared pair, which has a global shutter on the D435 and D455.
#
#   ros2 launch realsense2_camera rs_launch.py enable_infra1:=true enable_infra2:=true \
#       enable_color:=false enable_depth:=false depth_module.infra_profile:=848x480x30
#   ros2 param set /camera/camera depth_module.emitter_enabled 0
#
# The second line turns the projector off: its dots travel with the camera.
sensor: stereo
image: /camera/camera/infra1/image_rect_raw
right_image: /camera/camera/infra2/image_rect_raw
