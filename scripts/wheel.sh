#!/usr/bin/env bash
# Builds the manylinux wheel in dist/. The aarch64 agent must have been built.
#   PYTHON  the interpreter that it is for. From 3.12 on, the wheel serves all later ones too
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "$(uname -m)" != x86_64 ]; then
  echo "The portable wheel is built on x86-64. Here, \`pip wheel .\` builds one for this machine." >&2
  exit 2
fi

work=$PWD/build/wheel
glibc=2.28

# That glibc comes with a C++ library which is too old, so the compiler's own is linked in.
scripts/conda-toolchain.sh "$work/toolchain" gxx_impl_linux-64=16 sysroot_linux-64=$glibc
export CXX=$work/toolchain/bin/x86_64-conda-linux-gnu-g++
# The headers of the other libraries are the system's, but those of the C library must not be.
export CXXFLAGS="-idirafter /usr/include"
export LDFLAGS="-static-libstdc++ -static-libgcc -Wl,-rpath-link,$work/toolchain/lib"

rm -rf "$work/tools" "$work/plain"
"${PYTHON:-python3}" -m venv "$work/tools"
export PATH=$work/tools/bin:$PATH
pip install --quiet --constraint tests/python/requirements.txt scikit-build-core nanobind auditwheel patchelf

pip wheel --verbose --no-deps --no-build-isolation --wheel-dir "$work/plain" . \
  --config-settings "build-dir=$work/build" --config-settings wheel.py-api=cp312 \
  --config-settings "cmake.define.CMAKE_LIBRARY_ARCHITECTURE=x86_64-linux-gnu" \
  --config-settings "cmake.define.LAMINA_AARCH64_AGENT=$PWD/build/aarch64/bin/lamina-agent"

rm -f dist/lamina-*.whl
auditwheel repair --plat "manylinux_${glibc/./_}_x86_64" --only-plat --wheel-dir dist "$work"/plain/*.whl
echo "Built" dist/lamina-*.whl >&2
