#!/usr/bin/env bash
# Every GPU test and benchmark, meant to fit in 10 minutes.
#   scripts/gpu_check.sh [RESULTS]
set -uo pipefail
results=$(realpath -m "${1:-out/gpu}")
cd "$(dirname "$0")/.." || exit 1
export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
mkdir -p "$results"
python=${PYTHON:-python3}
"$python" -c 'import torch; assert torch.cuda.is_available(), "torch finds no GPU"' || exit 1

status=0
bench() {
  "$python" -m wdci_ros bench --device cuda --interfaces python --seconds 1 \
    --json "$results/$1.json" "${@:2}" || status=1
}
compile() {
  "$python" -c 'import sys; from wdci_ros.engine import InferenceEngine
from wdci_ros.runtime.inference_module import InputSpec
engine = InferenceEngine.from_arguments(model=sys.argv[1], runtime="triton")
engine.warm_up(InputSpec(*map(int, sys.argv[2:])))' "$@"
}
has_triton=$("$python" -c 'from wdci_ros.runtime.hardware import has_triton; print(has_triton())')
if [ "$has_triton" = True ]; then  # fills the compiler's cache while the tests run
  compile wdci-live 1280 720 &
  compile wdci 640 480 &
fi
"$python" -m pytest -q test/test_cuda.py || status=1
wait
if [ "$has_triton" = True ]; then
  bench live-triton --runtime triton --sizes 1280x720  # where `auto` ends up, without TensorRT
  bench wdci-triton --runtime triton --models wdci
fi
bench live-graph --runtime graph --sizes 640x480 1280x720 1920x1080
bench papers --models wdci dci
exit $status
