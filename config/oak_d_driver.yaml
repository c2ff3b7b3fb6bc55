# Parameters of depthai_ros_driver 2 for the preset oak_d.
/**:
  ros__parameters:
    camera:
      i_pipeline_type: Depth
      i_nn_type: none
      i_enable_ir: false  # the projector's dots are fixed in the image
    stereo:
      i_left_rect_publish_topic: true
      i_right_rect_publish_topic: true
