<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>wdci_ros</name>
  <version>0.5.0</version>
  <description>Low-light stereo enhancement for ROS 2, with WDCI-Net</description>
  <maintainer email="maintainers@wdci-ros.invalid">The wdci_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <license>models/wdci-live-open.safetensors: Apache-2.0, trained only on data that allows commercial use</license>
  <license>The other weights in models/ were trained partly on data that forbids commercial use; see docs/models.md</license>

  <exec_depend>rclpy</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>stereo_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>ros2bag</exec_depend>
  <exec_depend>stereo_image_proc</exec_depend>
  <exec_depend>depth_image_proc</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <!-- scripts/install.sh adds the other libraries in a venv. rosdep would replace a Jetson's torch. -->
  <exec_depend>python3-venv</exec_depend>

  <test_depend>python3-pytest</test_depend>
  <test_depend>message_filters</test_depend>
  <test_depend>cv_bridge</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
