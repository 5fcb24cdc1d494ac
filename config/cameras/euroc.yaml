# EuRoC bags, which have no camera_info. Set left_calibration and right_calibration to the
# sensor.yaml files of cam0 and cam1.
/**:
  ros__parameters:
    left_topic: /cam0/image_raw
    right_topic: /cam1/image_raw
    rectify: true
