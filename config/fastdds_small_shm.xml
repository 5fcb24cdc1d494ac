<?xml version="1.0" encoding="UTF-8"?>
<!-- 16 MB of shared memory for each process, in place of 0.5 MB. For a small /dev/shm, such as the 64 MB that Docker gives. Holds two 720p colour pairs. -->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>wdci_shm</transport_id>
        <type>SHM</type>
        <segment_size>16777216</segment_size>
        <port_queue_capacity>4096</port_queue_capacity>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="wdci" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>wdci_shm</transport_id>
        </userTransports>
        <!-- UDP is left to ROS, so that its settings for keeping to one host still hold. -->
        <useBuiltinTransports>true</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
