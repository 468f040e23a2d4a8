#!/usr/bin/env bash
# Runs the differential test on new seeds, with the time divided among this machine's instruction
# sets: differential.sh SECONDS
set -euo pipefail
cd "$(dirname "$0")/.."

case "$(uname -m)" in
  x86_64) instruction_sets=(x86-64-v4 x86-64-v3 generic) ;;
  *) instruction_sets=(aarch64) ;;
esac
export PYTHONPATH=build/python:tests/python:benchmarks
for isa in "${instruction_sets[@]}"; do
  echo "LAMINA_ISA=$isa"
  LAMINA_ISA=$isa .venv/bin/python -m differential --first $((RANDOM * 32768)) \
    --seconds $(($1 / ${#instruction_sets[@]}))
done
