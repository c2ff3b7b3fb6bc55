# One USB camera, calibrated with camera_calibration.
#
#   ros2 run usb_cam usb_cam_node_exe --ros-args -p pixel_format:=yuyv \
#       -p camera_info_url:=file://$HOME/camera.yaml
#
# One camera has no scale of its own: add camera_height:=METRES to our launch line.
sensor: mono
image: /image_raw
