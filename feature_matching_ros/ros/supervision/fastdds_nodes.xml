<?xml version="1.0" encoding="UTF-8"?>
<!-- As fastdds.xml, with 8 MB: a segment is resident memory, and our nodes send little. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_segment</transport_id>
      <type>SHM</type>
      <segment_size>8388608</segment_size>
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
          <!-- A restarted node may miss the first greetings, and then waits for the next. -->
          <leaseAnnouncement><sec>1</sec><nanosec>0</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
  <data_writer profile_name="prompt_repair" is_default_profile="true">
    <times>
      <!-- A lost fragment is noticed at the next heartbeat, by default 3 s later. -->
      <heartbeatPeriod><sec>0</sec><nanosec>100000000</nanosec></heartbeatPeriod>
    </times>
  </data_writer>
</profiles>
