#!/usr/bin/env bash
# One slice of GPU training, offline and in under 10 minutes. Run it again to go on.
#   scripts/gpu_train.sh DATAPACK RUNS [RECIPE...]
# The recipes train side by side. The default is wdci-live alone, which fills a GPU.
set -euo pipefail
data=$1 runs=$2
shift 2
[ $# -gt 0 ] || set -- wdci-live
export HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1

mkdir -p "$runs"
jobs=()
for recipe in "$@"; do
  name=$(basename "$recipe" .yaml)
  "${PYTHON:-python3}" -m wdci_ros train "$recipe" --data "$data" -o "$runs/$name" \
    --device "${DEVICE:-cuda}" --workers 2 --minutes "${MINUTES:-8}" \
    > "$runs/$name.log" 2>&1 &
  jobs+=($!)
done
status=0
for job in "${jobs[@]}"; do wait "$job" || status=1; done
for recipe in "$@"; do tail -n 1 "$runs/$(basename "$recipe" .yaml).log"; done
exit $status
