# OAK-D's image_raw topics. Versions 2.10.0 to 2.10.3 of its driver publish rectified images there.
/**:
  ros__parameters:
    left_topic: /oak/left/image_raw
    right_topic: /oak/right/image_raw
