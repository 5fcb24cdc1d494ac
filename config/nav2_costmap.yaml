# A Nav2 local costmap on the output of costmap.launch.py. Merge it into your Nav2 parameters.
local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      rolling_window: true
      width: 8
      height: 8
      resolution: 0.05
      plugins: [obstacle_layer, inflation_layer]
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: night_scan  # or night_cloud
        night_scan:
          topic: /enhanced/depth/scan
          data_type: LaserScan
          inf_is_valid: false  # missing depth is unknown, and must not clear an obstacle
          marking: true
          clearing: true
          min_obstacle_height: -1.0  # the scan has been cut to height already
          max_obstacle_height: 2.0
          obstacle_max_range: 4.0
          raytrace_max_range: 4.5
        night_cloud:
          topic: /enhanced/depth/points
          data_type: PointCloud2
          marking: true
          clearing: true
          min_obstacle_height: 0.15
          max_obstacle_height: 2.0
          obstacle_max_range: 4.0
          raytrace_max_range: 4.5
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
