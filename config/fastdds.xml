<?xml version="1.0" encoding="UTF-8"?>
<!--
  For the process that publishes the images: the camera's driver, or `ros2 bag play`.

      export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/fastdds.xml

  Fast DDS sends through a shared-memory segment of 512 kB, which one 640x480 colour image
  overflows. This gives it 64 MB. It adds no network transport, so ROS_LOCALHOST_ONLY and
  ROS_AUTOMATIC_DISCOVERY_RANGE work as they do without it. Fast DDS 2 and 3 both read it.
  From Kilted on, the variable is FASTDDS_DEFAULT_PROFILES_FILE.

  Do not use it where shared memory is turned off, as with FASTDDS_BUILTIN_TRANSPORTS=UDPv4.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_segment</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="feature_matching_ros" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_segment</transport_id>
      </userTransports>
      <!-- Between computers. Linux caps it at twice net.core.rmem_max. -->
      <listenSocketBufferSize>8388608</listenSocketBufferSize>
      <builtin>
        <discovery_config>
          <!-- A node that misses the first announcement waits for the next, by default 3 s later. -->
          <leaseAnnouncement><sec>1</sec><nanosec>0</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
