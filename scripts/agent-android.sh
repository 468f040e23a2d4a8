#!/usr/bin/env bash
# Builds build/android/bin/lamina-agent with the Android NDK. Unlike the static aarch64 agent, which
# also runs on phones, this one can load a phone's OpenCL driver.
#   ANDROID_NDK_HOME  the NDK, r26 or later
#   MBEDTLS_SOURCE    a source tree of Mbed TLS 2.28; by default, Debian's is fetched
set -euo pipefail
cd "$(dirname "$0")/.."

if [ ! -f "${ANDROID_NDK_HOME-}/build/cmake/android.toolchain.cmake" ]; then
  echo "Set ANDROID_NDK_HOME to the folder of the Android NDK, r26 or later." >&2
  exit 2
fi

build=$PWD/build/android
libraries=$build/libraries
cross=(-G Ninja --toolchain "$PWD/cmake/toolchains/android.cmake" --log-level=WARNING
       -DCMAKE_BUILD_TYPE=Release)

# Uses the system's mirrors, but lists of its own, so the system needs no deb-src lines.
fetch_mbedtls() {
  local work=$build/apt
  local apt=(apt-get -qq -o "APT::Sandbox::User=$(id -un)" -o "Dir::State::Lists=$work/lists"
             -o "Dir::Cache=$work")
  echo "Fetching Debian's source of Mbed TLS into $1" >&2
  rm -rf "$work"
  mkdir -p "$work/lists/partial"
  # shellcheck disable=SC2016  # apt expands these.
  "${apt[@]}" indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) main' \
    'Identifier: Packages' 'Component: main' | sort -u >"$work/sources.list"
  apt+=(-o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null)
  "${apt[@]}" update
  (cd "$work" && "${apt[@]}" source --download-only mbedtls)
  dpkg-source --extract "$work"/mbedtls_*.dsc "$1" >/dev/null
  rm -rf "$work"
}

scripts/install-packages.sh cmake ninja-build dpkg-dev flatbuffers-compiler libflatbuffers-dev \
  libfmt-dev libfast-float-dev libhwy-dev libcli11-dev libutfcpp-dev opencl-c-headers

if [ ! -f "$libraries/lib/libmbedtls.a" ]; then
  source=${MBEDTLS_SOURCE:-$build/mbedtls-source}
  [ -n "${MBEDTLS_SOURCE-}" ] || [ -d "$source" ] || fetch_mbedtls "$source"
  cmake -S "$source" -B "$build/mbedtls" "${cross[@]}" -DENABLE_PROGRAMS=OFF -DENABLE_TESTING=OFF \
    -DMBEDTLS_FATAL_WARNINGS=OFF -DCMAKE_INSTALL_PREFIX="$libraries" -DCMAKE_INSTALL_LIBDIR=lib
  cmake --build "$build/mbedtls"
  cmake --install "$build/mbedtls" >/dev/null
fi

cmake -S . -B "$build" "${cross[@]}" -DCMAKE_PREFIX_PATH="$libraries" -DLAMINA_HOST=OFF \
  -DCMAKE_EXE_LINKER_FLAGS=-s
cmake --build "$build" --target lamina-agent
echo "Built build/android/bin/lamina-agent" >&2
