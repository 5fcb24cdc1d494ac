# ZED, wrapper before 5.1.
/**:
  ros__parameters:
    left_topic: /zed/zed_node/left/image_rect_color
    right_topic: /zed/zed_node/right/image_rect_color
