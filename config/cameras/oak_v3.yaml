# OAK-D with depthai-ros 3.5 or later, with its rectified left and right topics turned on.
/**:
  ros__parameters:
    left_topic: /oak/left_rectified/image_rect
    right_topic: /oak/right_rectified/image_rect
