# ZED, wrapper 5.1 or later. Turn on video.publish_left_right in its configuration.
/**:
  ros__parameters:
    left_topic: /zed/zed_node/left/color/rect/image
    right_topic: /zed/zed_node/right/color/rect/image
