#!/usr/bin/env bash
# Links the C runtime from a build's objects, and lays out an SDK. The build must have made the
# target lamina-select. With programs, the runtime holds only what they call.
set -euo pipefail

if [ $# -lt 2 ]; then
  echo "usage: $0 BUILD SDK [PROGRAM.lam...]" >&2
  exit 2
fi
root=$(dirname "$0")/..
# shellcheck source=/dev/null  # It sets the tools, their flags, version, select and archives.
. "$1/sdk-settings.sh"
sdk=$2
shift 2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
lib=$work/sdk/lib
mkdir -p "$lib/pkgconfig" "$lib/cmake/Lamina" "$work/sdk/include/lamina"

# Coming first, it keeps the linker from taking the table of everything.
inputs=("${archives[@]}")
optimise=(-fno-lto)
if [ $# -gt 0 ]; then
  "${select[@]}" "$@" >"$work/selected.cc"
  optimise=("${shrinking_flags[@]}")
  "$cxx" -std=c++20 -O2 -fPIC -fvisibility=hidden "${cxx_flags[@]}" "${optimise[@]}" \
    -c "$work/selected.cc" -o "$work/selected.o"
  inputs=("$work/selected.o" "${inputs[@]}")
fi

# Only what the header's functions reach is kept, and only they can be seen from outside.
sed -n 's/^LAMINA_API [^(]*\(lamina_[a-z_]*\)(.*/\1/p' "$root/include/lamina/c_api.h" >"$work/symbols"
mapfile -t symbols <"$work/symbols"
keep=(-Wl,--gc-sections "${symbols[@]/#/-Wl,--require-defined=}")
echo "{ global: ${symbols[*]/%/;} local: *; };" >"$work/exports"

"$cxx" -shared -s -o "$lib/liblamina_runtime.so.0" "${keep[@]}" "-Wl,--version-script=$work/exports" \
  -Wl,-soname,liblamina_runtime.so.0,-z,defs,-O1,--as-needed "${optimise[@]}" "${inputs[@]}" -pthread -ldl
ln -s liblamina_runtime.so.0 "$lib/liblamina_runtime.so"

# Newer linkers would keep the objects that can be optimised again apart from the rest.
plain=()
for input in "${inputs[@]}"; do
  plain+=("$work/plain-${input##*/}")
  "$objcopy" '--remove-section=.gnu.lto_*' "$input" "${plain[-1]}"
done

# One object whose other symbols are local, so that a product may link another fmt or FlatBuffers.
# objcopy makes GCC's unique symbols local only once they are weak.
"$cxx" -r -nostdlib -o "$work/lamina.o" "${keep[@]}" -Wl,--force-group-allocation "${plain[@]}"
"$nm" "$work/lamina.o" | sed -n 's/^[0-9a-f]* u //p' >"$work/unique"
[ ! -s "$work/unique" ] || "$objcopy" "--weaken-symbols=$work/unique" "$work/lamina.o"
"$objcopy" --strip-unneeded "--keep-global-symbols=$work/symbols" "$work/lamina.o"
"$ar" rcsD "$lib/liblamina_runtime.a" "$work/lamina.o"

cp "$root/include/lamina/c_api.h" "$work/sdk/include/lamina/"
cp "$root/LICENSE" "$work/sdk/"
cp "$root/cmake/sdk/LaminaConfig.cmake" "$lib/cmake/Lamina/"
sed "s/@VERSION@/$version/" "$root/cmake/sdk/LaminaConfigVersion.cmake" >"$lib/cmake/Lamina/LaminaConfigVersion.cmake"
sed "s/@VERSION@/$version/" "$root/cmake/sdk/lamina.pc" >"$lib/pkgconfig/lamina.pc"

mkdir -p "$sdk"
cp -a --remove-destination "$work/sdk/." "$sdk"
echo "Built $sdk (liblamina_runtime.so: $(($(stat -L -c %s "$sdk/lib/liblamina_runtime.so") / 1000)) kB)" >&2
