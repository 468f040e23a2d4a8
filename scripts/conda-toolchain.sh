#!/usr/bin/env bash
# Makes an environment of conda-forge's packages, unless it is there: conda-toolchain.sh FOLDER PACKAGE...
set -euo pipefail

folder=$1
shift
[ "$(cat "$folder/packages" 2>/dev/null)" != "$*" ] || exit 0

if ! command -v micromamba >/dev/null; then
  echo "This needs micromamba (https://mamba.readthedocs.io), to get from conda-forge: $*" >&2
  exit 2
fi
echo "Installing into $folder, from conda-forge: $*" >&2
rm -rf "$folder"
micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" >&2
echo "$*" >"$folder/packages"
