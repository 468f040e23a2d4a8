#!/usr/bin/env bash
# Checks all C++ with clang-format and clang-tidy, all Python with ruff, and the package with mypy.
# With --fix-format it reformats instead.
set -euo pipefail
cd "$(dirname "$0")/.."

cpp_files() {
  find include src python tests benchmarks examples -name '*.cc' -o -name '*.c' -o -name '*.h' -o -name '*.cl'
}

if [ "${1-}" = --fix-format ]; then
  cpp_files | xargs clang-format-14 -i
  .venv/bin/ruff format
  exit
fi

cpp_files | xargs clang-format-14 --dry-run --Werror
.venv/bin/ruff format --check
.venv/bin/ruff check
.venv/bin/mypy

# clang-tidy spends most of its time in the standard headers, so it reads each library as one unit.
# The SIMD sources are the same for every instruction set, and are read for AVX2 only.
cmake --preset tidy --log-level=WARNING >/dev/null
cmake --build build/tidy --target generated_sources >/dev/null
tidy=(clang-tidy-14 --quiet "--header-filter=^$PWD/(include|src|python|tests|benchmarks|examples)/")
sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build/tidy/compile_commands.json | sort -u |
  grep -v -e /nanobind-static -e _avx512.dir/ -e _portable.dir/ |
  xargs -d '\n' -n 1 -P "$(nproc)" "${tidy[@]}" -p build/tidy 2> >(grep -v 'warnings\? generated' >&2)
find examples -name '*.cc' -print0 | xargs -0 -I '{}' "${tidy[@]}" '{}' -- -std=c++20 -Iinclude 2>/dev/null
echo "clang-format, clang-tidy, ruff and mypy found nothing"
