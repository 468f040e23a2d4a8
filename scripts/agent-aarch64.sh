#!/usr/bin/env bash
# Builds build/aarch64/bin/lamina-agent, installing the cross tools if need be.
# With --test, also runs the kernel tests under qemu-aarch64, which is how NEON is tested.
# With either that or --sdk, also builds what scripts/assemble-sdk.sh needs.
#   UBUNTU_PORTS_MIRROR  on Ubuntu, where arm64 packages come from if the system's mirror has none
set -euo pipefail
cd "$(dirname "$0")/.."

tests=OFF
target=lamina-agent
case "${1-}" in
  "") ;;
  --sdk) target=lamina-select ;;
  --test) tests=ON ;;
  *) echo "usage: $0 [--sdk | --test]" >&2; exit 2 ;;
esac

build=$PWD/build/aarch64
libraries=$build/libraries
archives=lib/aarch64-linux-gnu
cross=(-G Ninja --toolchain "$PWD/cmake/toolchains/aarch64.cmake" --log-level=WARNING)

# Unpacks Debian's arm64 packages into the build folder. Installing them would mean adding an
# architecture to the whole system, and a second C library with it.
unpack_arm64() {
  local lists=$libraries/lists downloads=$libraries/downloads package
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
             -o "APT::Sandbox::User=$(id -un)" -o "Dir::State::Lists=$lists" -o "Dir::Cache=$downloads"
             -o Dir::State::Status=/dev/null)
  echo "Unpacking Debian's arm64 packages into $libraries: $*" >&2
  mkdir -p "$lists/partial" "$downloads"
  download() { "${apt[@]}" update && (cd "$downloads" && "${apt[@]}" download "$@"); }
  if [ "$(. /etc/os-release && echo "$ID")" != ubuntu ]; then
    download "$@"
  elif ! download "$@" 2>/dev/null; then
    # Many of Ubuntu's mirrors leave arm64 to another, which an x86 system's sources do not list.
    echo "deb [signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg]" \
      "${UBUNTU_PORTS_MIRROR:-http://ports.ubuntu.com/ubuntu-ports}" \
      "$(. /etc/os-release && echo "$VERSION_CODENAME") main universe" >"$downloads/sources.list"
    apt+=(-o "Dir::Etc::SourceList=$downloads/sources.list" -o Dir::Etc::SourceParts=/dev/null)
    download "$@"
  fi
  for package in "$downloads"/*.deb; do dpkg-deb --extract "$package" "$libraries"; done
  rm -rf "$lists" "$downloads"
}

# Its source is a package for every architecture, so any mirror has it.
build_googletest() {
  scripts/install-packages.sh googletest
  cmake -S /usr/src/googletest -B "$build/googletest" "${cross[@]}" \
    -DCMAKE_INSTALL_PREFIX="$libraries/usr" -DCMAKE_INSTALL_LIBDIR=$archives >/dev/null
  cmake --build "$build/googletest" --target install >/dev/null
}

packages=(g++-aarch64-linux-gnu cmake ninja-build flatbuffers-compiler libflatbuffers-dev libfmt-dev
          libfast-float-dev libhwy-dev libcli11-dev libutfcpp-dev opencl-c-headers)
[ -z "${1-}" ] || packages+=(qemu-user)
scripts/install-packages.sh "${packages[@]}"
[ -f "$libraries/usr/$archives/libmbedtls.a" ] || unpack_arm64 libmbedtls-dev
[ $tests = OFF ] || [ -f "$libraries/usr/$archives/libgtest.a" ] || build_googletest

cmake -S . -B "$build" "${cross[@]}" -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$libraries/usr" \
  -DLAMINA_HOST=OFF -DLAMINA_TESTS=$tests --no-warn-unused-cli
cmake --build "$build" --target $target
[ $target = lamina-agent ] || exit 0
echo "Built build/aarch64/bin/lamina-agent ($(($(stat -c %s "$build/bin/lamina-agent") / 1000)) kB)" >&2

if [ $tests = ON ]; then
  cmake --build "$build" --target kernels_test lamina-select
  ctest --test-dir "$build" --tests-regex '^kernels' --no-tests=error --output-on-failure --parallel "$(nproc)"
fi
