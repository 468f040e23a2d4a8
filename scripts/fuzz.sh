#!/usr/bin/env bash
# Runs the fuzzers under ASan and UBSan: fuzz.sh --seconds N | --runs N [TARGET...]
# With --runs the inputs are seeded, and start afresh; N counts those after the seeds.
# Findings are saved in build/fuzzing.
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1-}" in
  --seconds) seconds=$2 runs='' preset=fuzz corpus=build/fuzzing/corpus ;;
  --runs) seconds='' runs=$2 preset=asan corpus=build/fuzzing/seeded && rm -rf $corpus ;;
  *) echo "usage: $0 --seconds N | --runs N [TARGET...]" >&2; exit 2 ;;
esac
shift 2
[ $# -gt 0 ] || set -- onnx tflite program npy data csv report frames c_api

cmake --preset $preset --log-level=WARNING >/dev/null
cmake --build build/$preset --target "${@/#/fuzz_}"
make --no-print-directory build
[ -f build/fuzzing/seeds/complete ] || .venv/bin/python tests/fuzz/make_seeds.py build/bin/lamina build/fuzzing/seeds
touch build/fuzzing/seeds/complete

# Tensors past this size are refused as on a small machine. Any other allocation that large is a finding.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=128
fuzz() {
  local log=build/fuzzing/$1.log limit=-max_total_time=$seconds
  [ -z "$runs" ] || limit="-runs=$((runs + $(find "build/fuzzing/seeds/$1" -type f | wc -l))) -seed=1"
  mkdir -p "$corpus/$1"
  # shellcheck disable=SC2086  # One option per word.
  if ! "build/$preset/bin/fuzz_$1" $limit -timeout=60 -rss_limit_mb=4096 -max_len=65536 \
    "-artifact_prefix=build/fuzzing/$1-" "$corpus/$1" "build/fuzzing/seeds/$1" 2>"$log"; then
    tail -n 60 "$log" >&2
    return 1
  fi
  echo "fuzz_$1: $(tail -n 1 "$log")"
}
export -f fuzz
export seconds runs preset corpus
printf '%s\n' "$@" | xargs -n 1 -P "$(nproc)" bash -c 'fuzz "$0"'
