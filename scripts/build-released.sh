#!/usr/bin/env bash
# Prints the folder that holds the first release's lamina and lamina-agent, which the tests of
# compatibility talk to. It builds them from the git history, once. Without that history, or with
# a compiler that is too new for that release, it prints nothing.
#   LAMINA_RELEASED  a tree of that release in which `make build` has run, to use instead
set -euo pipefail
cd "$(dirname "$0")/.."

commit=c2456121c13857e03912e42c823c1b23a2bd3783

if [ -n "${LAMINA_RELEASED-}" ]; then
  realpath --canonicalize-existing "$LAMINA_RELEASED/build/bin"
  exit
fi

tree=$PWD/build/released
mkdir -p "$tree"
exec 9>"$tree/lock"
flock 9  # Tests run side by side.

if [ ! -f "$tree/built" ]; then
  if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "The git history lacks the released commit, $commit" >&2
    exit
  fi
  if [ "$("${CXX:-c++}" -E -P -xc++ - <<<__GNUC__)" -ge 14 ]; then
    echo "The first release does not compile with GCC 14 or later" >&2
    exit
  fi
  echo "Building the first release in build/released" >&2
  git archive $commit CMakeLists.txt LICENSE cmake include src | tar --extract --directory "$tree"
  # Only small models run on it, so it has no optimisation, and each library is one unit.
  cmake -S "$tree" -B "$tree/build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Plain \
    -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DCMAKE_CXX_FLAGS=-w >/dev/null
  cmake --build "$tree/build" --target lamina lamina-agent >&2
  touch "$tree/built"
fi
echo "$tree/build/bin"
