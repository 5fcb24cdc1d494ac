# Every parameter of stereo_enhancer, at its default. Copy this, keep the lines that you change,
# and pass it as params_file:=FILE. It overrides a camera preset, topics included.
/**:
  ros__parameters:

    # --- Topics
    # The left image. Its camera_info is its sibling.
    left_topic: left/image_rect
    # The right image. Empty is for one camera alone.
    right_topic: right/image_rect
    # One image with both views, read in place of those two.
    side_by_side_topic: ""
    # compressed reads CompressedImage from TOPIC/compressed.
    image_transport: raw
    # auto follows the publisher.
    input_reliability: auto
    # OpenVINS and ORB-SLAM3 need reliable.
    output_reliability: reliable
    # Frames that each topic, and each side of the synchronizer, may hold.
    queue_size: 5
    # Whether stamps may differ within a pair.
    approximate_sync: true
    # By how much; 0 is 15 ms. Never more than 0.4 of the frame period.
    approximate_sync_tolerance_seconds: 0.0

    # --- Images
    # Whether the images are raw or rectified; auto looks at them.
    input_geometry: auto
    # Rectify raw images, and publish them so.
    rectify: false
    # Measure and correct a drift of the right camera's rows.
    online_rectification: true
    # A file to use for camera_info. Kalibr's and KITTI's have both cameras.
    left_calibration: ""
    # The right camera's file, for ROS's and EuRoC's forms.
    right_calibration: ""
    # Degrees across, after rectifying; 0 keeps the calibration's if usable.
    field_of_view: 0.0
    # Shrinks the images, and camera_info with them.
    scale: 1.0
    # The bits in use in 16-bit input, from 8, to stretch; 0 infers them.
    bit_depth: 0
    # For example mono8 or rgb8. Empty keeps the input's; Bayer and YUV give rgb8.
    output_encoding: ""
    # jpeg and png publish CompressedImage on image_rect/compressed.
    output_transport: raw
    # For jpeg output.
    jpeg_quality: 95
    # 32FC1 is metres, and 16UC1 is millimetres.
    depth_encoding: 32FC1
    # In metres; nearer depth is -inf.
    min_depth: 0.0
    # In metres; farther depth is +inf. 0 is no limit.
    max_depth: 0.0

    # --- The network. These can change while the node runs.
    # False skips the network, and only the network.
    enabled: true
    # wdci-live, wdci-live-open, wdci, dci, a weight file or an exported .onnx.
    model: wdci-live
    # The brightness target, as a factor on the level that the model chooses.
    brightness: 1.0
    # Whether the views help each other.
    cross_view: true
    # Whether past frames help the present one.
    memory: true
    # How far wdci-live searches, in pixels, from 128; 0 is a tenth of the width.
    max_disparity: 0
    # How much enhancement to use, from 0 to 1; -1 follows the light and noise.
    strength: -1.0
    # matching keeps some noise for stereo matchers; viewing is fully denoised.
    output_mode: matching
    # Depth that is less likely than this to be right is left out.
    min_confidence: 0.8
    # Leave out small speckles of depth, and flying pixels at depth edges.
    depth_filter: true

    # --- Running it
    # auto, cpu, cuda or cuda:N.
    device: auto
    # auto takes the fastest that the device has.
    precision: auto
    # auto takes the fastest that builds and gives right results.
    runtime: auto
    # CPU threads for the network; 0 uses every core.
    threads: 0
    # The width of one input view, to prepare for at start.
    expected_width: 0
    # Its height.
    expected_height: 0
    # Its encoding.
    expected_encoding: rgb8
    # Whether to prepare for depth too.
    expected_depth: false
    # The node exits if a pair takes this long, or the network fails for as long.
    fault_timeout_seconds: 30.0
