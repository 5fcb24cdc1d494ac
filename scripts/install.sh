#!/usr/bin/env bash
# Installs wdci_ros on a robot. Source ROS first, and have this checkout under WORKSPACE/src.
#   scripts/install.sh [COLCON BUILD OPTIONS]
set -euo pipefail
package=$(cd "$(dirname "$0")/.." && pwd)
workspace=${package%/src/*}
fail() { echo "install.sh: $1" >&2 && exit 1; }
[ -n "${ROS_DISTRO:-}" ] || fail "source ROS first, as in: source /opt/ros/humble/setup.bash"
[ "$workspace" != "$package" ] || fail "put this checkout in a workspace, as in ~/ws/src/wdci_ros"
command -v colcon > /dev/null || fail "colcon is missing: sudo apt install ros-dev-tools"

if command -v rosdep > /dev/null; then
  rosdep install --from-paths "$package" --ignore-src --dependency-types exec --default-yes
else
  echo "install.sh: there is no rosdep, so the packages in package.xml must be there already" >&2
fi
"$package/scripts/setup.sh" cpu,eval
cd "$workspace"
colcon build --packages-select wdci_ros "$@"
echo "Done. Now run: source $workspace/install/setup.bash && wdci doctor"
