# The tests on real ROS distributions, where those that need launch, rosbag2, stereo_image_proc,
# tf2_msgs, message_filters and cv_bridge are no longer skipped.
name: ROS
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, lyrical]
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --shm-size=1g
    defaults:
      run:
        shell: bash
        working-directory: src/wdci_ros
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST
    steps:
      - uses: actions/checkout@v7
        with:
          path: src/wdci_ros
      - name: Install as on a robot
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          apt-get update
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths . --ignore-src --default-yes
          scripts/install.sh
      - name: Test
        run: |
          source ../../install/setup.bash
          wdci doctor
          make test
