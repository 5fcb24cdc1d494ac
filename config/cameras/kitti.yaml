# KITTI bags. In spite of their names, these images are rectified.
/**:
  ros__parameters:
    left_topic: /kitti/camera_gray_left/image_raw
    right_topic: /kitti/camera_gray_right/image_raw
    input_geometry: rectified
