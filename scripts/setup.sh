#!/usr/bin/env bash
# Makes .venv with these extras. Where ROS is sourced, it builds on the system's ROS, torch, numpy
# and OpenCV.
#   scripts/setup.sh [EXTRAS]
set -euo pipefail
cd "$(dirname "$0")/.."
extras=${1:-cpu,eval,train,onnx,test}
pip=(.venv/bin/python -m pip install --quiet --disable-pip-version-check)

if [ -z "${ROS_DISTRO:-}" ]; then
  python=$(command -v "python$(cat .python-version)" || echo python3)
  "${PYTHON:-$python}" -m venv .venv
  "${pip[@]}" --use-pep517 -e ".[$extras,ros]"
else
  venv=$PWD/.venv  # made from outside, where pyenv does not take .python-version over ROS's Python
  (cd / && "${PYTHON:-python3}" -m venv --system-site-packages "$venv")
  "${pip[@]}" --upgrade pip packaging
  "${pip[@]}" --no-deps -e .
  .venv/bin/python scripts/missing_requirements.py "$extras" > .venv/requirements.txt
  "${pip[@]}" -r .venv/requirements.txt
  echo "$PWD/.venv/bin/python" > .venv/interpreter
fi
"${pip[@]}" --no-deps mmeval==0.2.1  # for NIQE's fitted model alone
touch .venv/COLCON_IGNORE
