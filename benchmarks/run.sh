#!/usr/bin/env bash
# Sets up what is missing under build/bench, then runs compare.py with the given options. With --all
# instead, it runs every benchmark in this folder, and with --board ADDRESS it runs board.py.
#   LAMINA_ZOO           the folder of zoo models, which is filled if it lacks any
#   LAMINA_TEST_DATA     a folder whose models/ holds the small real models, and tflite/ those of TFLite
#   LAMINA_GENERATIVE    a folder that generative_models.py has filled
#   LAMINA_BENCH_PYTHON  an interpreter that already has lamina and requirements.txt
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
here=$root/benchmarks
work=$root/build/bench
zoo=${LAMINA_ZOO:-$work/zoo}
python=${LAMINA_BENCH_PYTHON:-$work/runtimes/bin/python}

make_venv() {
  [ ! -x "$1/bin/pip" ] || return 0
  "$root/scripts/install-packages.sh" python3-venv python3-dev
  python3 -m venv "$1"
}

# Lamina is installed each time, so that what is timed is this checkout.
set_up_runtimes() {
  echo "Installing Lamina and its peers into $work/runtimes"
  make_venv "$work/runtimes"
  "$python" -m pip install --quiet --requirement "$here/requirements.txt" "$root"
  "$python" -m pip install --quiet --no-deps ncnn pnnx  # They would bring PyTorch and OpenCV.
}

# conda-forge has a PyTorch for CPUs alone, where PyPI's brings gigabytes of CUDA.
set_up_pytorch() {
  local folder=$work/pytorch
  [ ! -e "$folder/ready" ] || return 0
  echo "Installing PyTorch into $folder"
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$folder" --channel conda-forge \
      python=3.11 pip pytorch-cpu torchvision transformers
  else
    make_venv "$folder"
    "$folder/bin/python" -m pip install --quiet torch torchvision transformers
  fi
  "$folder/bin/python" -m pip install --quiet onnx onnxscript
  touch "$folder/ready"
}

fill_zoo() {
  local missing
  missing=$("$python" "$here/models.py" "$zoo")
  if [ -n "$missing" ]; then
    set_up_pytorch
    # shellcheck disable=SC2086  # One name per word.
    "$work/pytorch/bin/python" "$here/zoo.py" "$zoo" $missing
  fi
  "$python" "$here/quantize.py" "$zoo"
  "$python" "$here/ncnn_models.py" "$zoo" || echo "ncnn is left out"
}

{
  [ -n "${LAMINA_BENCH_PYTHON:-}" ] || set_up_runtimes
  fill_zoo
} >&2
[ "${1-}" != --board ] || PATH=$root/build/bin:$PATH exec "$python" "$here/board.py" --zoo "$zoo" "${@:2}"
[ "${1-}" = --all ] || exec "$python" "$here/compare.py" --zoo "$zoo" "$@"

"$root/scripts/install-packages.sh" time libgtest-dev libgmock-dev pocl-opencl-icd ocl-icd-libopencl1
status=0
measure() {
  printf '\n## %s\n\n' "$1"
  "$python" "$here/$1.py" "${@:2}" || status=1
}
measure compare --zoo "$zoo"
measure profiler --zoo "$zoo"
measure memory "$zoo"
[ -z "${LAMINA_TEST_DATA-}" ] || measure totals "$zoo"
[ -z "${LAMINA_TEST_DATA-}" ] || measure tflite "$LAMINA_TEST_DATA/tflite"
measure narrow "$zoo"
measure blocks
measure tune "$zoo"
measure textures "$zoo"
measure remote "$zoo/resnet18.onnx" "$zoo/mobilenet_v2.onnx" "$zoo/minilm.onnx"
[ -z "${LAMINA_GENERATIVE-}" ] || measure decoders "$LAMINA_GENERATIVE"
measure sweep
measure forests
printf '\n## operators\n\n'
PYTHONPATH=$here "$python" -m operators || status=1
measure scaling --lamina "$root/build/bin/lamina"
cmake -S "$root" --preset test --log-level=WARNING >/dev/null
cmake --build "$root/build" --target variant_times >&2
measure kernels/cases "$root/build/bin/variant_times"
exit $status
