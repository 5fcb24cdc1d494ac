# OAK-D, with its rectified left and right topics turned on.
/**:
  ros__parameters:
    left_topic: /oak/left/image_rect
    right_topic: /oak/right/image_rect
