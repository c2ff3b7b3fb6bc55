# robot_localization's ekf_node, fusing our twist. Start our nodes with publish_tf:=false.
/**:
  ros__parameters:
    frequency: 30.0
    two_d_mode: false
    publish_tf: true
    map_frame: map
    odom_frame: odom
    base_link_frame: base_link
    world_frame: odom

    # The twist only. The pose's covariance grows along the drive, which would mislead
    # odom0_differential. While tracking is lost, the twist's covariance takes it out of the filter.
    odom0: odometry
    odom0_config: [false, false, false,  # x, y, z
                   false, false, false,  # roll, pitch, yaw
                   true,  true,  true,   # their velocities
                   true,  true,  true,
                   false, false, false]  # accelerations
    odom0_differential: false
    odom0_relative: false
    odom0_queue_size: 10
