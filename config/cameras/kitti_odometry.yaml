# The bags that kitti2bag makes of KITTI's odometry sequences.
/**:
  ros__parameters:
    left_topic: /kitti/camera_gray_left/image_rect
    right_topic: /kitti/camera_gray_right/image_rect
