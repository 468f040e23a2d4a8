#!/usr/bin/env bash
# Runs the C++ tests and a short fuzzing under ASan and UBSan, and the threaded tests under TSan.
set -euo pipefail
cd "$(dirname "$0")/.."

ctest_options=(--output-on-failure --no-tests=error --parallel "$(nproc)")

cmake --preset asan --log-level=WARNING >/dev/null
cmake --build build/asan --target cpp_tests
LSAN_OPTIONS=suppressions=$PWD/tests/cpp/opencl/driver_leaks.txt ctest --test-dir build/asan "${ctest_options[@]}"
scripts/fuzz.sh --runs 1000

cmake --preset tsan --log-level=WARNING >/dev/null
cmake --build build/tsan --target base_test capi_test session_test
ctest --test-dir build/tsan --tests-regex '^(base|capi|session)$' "${ctest_options[@]}"
