# RealSense. Start it with enable_infra1:=true enable_infra2:=true.
/**:
  ros__parameters:
    left_topic: /camera/camera/infra1/image_rect_raw
    right_topic: /camera/camera/infra2/image_rect_raw
