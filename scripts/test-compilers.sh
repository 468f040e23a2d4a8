#!/usr/bin/env bash
# Builds Lamina with conda-forge's newest GCC and Clang, and runs the kernel tests with each.
# Usage: test-compilers.sh [gcc | clang]...  Remove build/compilers to get newer ones.
set -euo pipefail
cd "$(dirname "$0")/.."

toolchain=$PWD/build/compilers/toolchain
scripts/conda-toolchain.sh "$toolchain" gxx_impl_linux-64 clangxx sysroot_linux-64

[ $# -gt 0 ] || set -- gcc clang
for compiler in "$@"; do
  case $compiler in
    gcc) cxx=$toolchain/bin/x86_64-conda-linux-gnu-g++ ;;
    clang) cxx=$toolchain/bin/clang++ ;;
    *) echo "usage: $0 [gcc | clang]..." >&2; exit 2 ;;
  esac
  "$cxx" --version | sed -n 1p
  build=build/compilers/$compiler
  # The C and C++ libraries are the toolchain's, and the others the system's.
  cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DLAMINA_TESTS=ON \
    -DCMAKE_CXX_COMPILER="$cxx" -DCMAKE_CXX_FLAGS="-idirafter /usr/include" \
    -DCMAKE_LIBRARY_ARCHITECTURE=x86_64-linux-gnu -DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath,$toolchain/lib"
  cmake --build "$build" --target lamina lamina-agent lamina-select kernels_test
  ctest --test-dir "$build" --tests-regex '^kernels$' --no-tests=error --output-on-failure
done
