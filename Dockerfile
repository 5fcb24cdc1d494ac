# The enhancer on top of any image that has ROS 2. docs/install.md has the commands.
# On x86, pip's torch brings its own CUDA. For a Jetson, give an image with ROS and NVIDIA's torch.
ARG BASE_IMAGE=ros:jazzy-ros-base
FROM ${BASE_IMAGE}

SHELL ["/bin/bash", "-o", "pipefail", "-c"]
ENV DEBIAN_FRONTEND=noninteractive PIP_NO_CACHE_DIR=1
WORKDIR /ws
COPY . src/wdci_ros

# A ROS that was built from source, as Jetson images have it, lies one folder further down.
RUN . "$(find "/opt/ros/${ROS_DISTRO}" -maxdepth 2 -name setup.bash -print -quit)" \
    && apt-get update \
    && rosdep update --rosdistro "${ROS_DISTRO}" \
    && src/wdci_ros/scripts/install.sh \
    && rm -rf /var/lib/apt/lists/* build log

ENTRYPOINT ["/bin/bash", "-c", "source /ws/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "wdci_ros", "enhance.launch.py"]
