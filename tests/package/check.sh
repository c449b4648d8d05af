#!/usr/bin/env bash
# Uses kjit as another project would, from a folder outside the checkout.
#
# usage: check.sh installed|dispatch|subdirectory|pip SOURCE_DIR BUILD_DIR [PYTHON]
#
# OPTIMIZATION and WERROR hold the compiler flags and the KJIT_WERROR of that build.
set -euo pipefail
case=$1 source=$2 build=$3 python=${4:-}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd -P "$scratch"
unset "${!KJIT_@}" CMAKE_BUILD_TYPE
export KJIT_CACHE_DIR=$PWD/cache

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Runs a program, which must succeed and print every TEXT.
expect() { # TEXT... -- COMMAND...
  local texts=() text
  while [[ $1 != -- ]]; do texts+=("$1") && shift; done
  output=$("${@:2}" 2>&1) || fail "${*:2}: $output"
  for text in "${texts[@]}"; do [[ $output == *"$text"* ]] || fail "${*:2} did not print '$text': $output"; done
  [[ $output != *'NVRTC runs in'* ]] || fail "${*:2} did not find the worker: $output"
}

install_and_move() {
  cmake --install "$build" --prefix "$PWD/first" >/dev/null
  mv first "moved prefix"
  prefix="$PWD/moved prefix"
  cp -R "$source/docs/examples" .
}

build_example() {
  cmake -S "examples/$1" -B "$1" -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_CXX_FLAGS='-Wall -Wextra -Werror'
  cmake --build "$1"
}

installed() {
  install_and_move
  ! grep -rF -e "$source" -e "$build" -e "$PWD/first" "$prefix/lib/cmake" || fail "the package names an absolute path"
  ! grep -rE 'INTERFACE_LINK_LIBRARIES|find_dependency' "$prefix/lib/cmake" || fail "the package has a dependency"
  ! grep -rE '#include [<"](fmt/|spdlog/|xxhash|cuda|nvrtc)' "$prefix/include" || fail "a header has a dependency"
  local libraries
  libraries=$(ldd "$prefix/lib/libkjit.so" "$prefix/lib/kjit/kjit-worker")
  ! grep -E 'lib(fmt|spdlog|xxhash|cuda|nvrtc)' <<<"$libraries" || fail "a binary has a dependency"

  build_example embed
  build_example custom_kernel
  build_example c
  build_example serving
  expect "256 bytes: yes" -- c/store_from_c
  expect "$prefix/lib/libkjit.so" -- ldd embed/embed
  expect "1 compiled, 0 from the cache" -- embed/embed
  expect "0 compiled, 1 from the cache" -- embed/embed
  expect "dtype=fp32: yes" "width=256 dtype=bf16: yes" "width=100 dtype=bf16: no" -- custom_kernel/custom_kernel
  expect "2048-byte rows: kjit" "250-byte rows: fallback" "multiple of 4" -- serving/serving
  if grep -qx 'KJIT_BUILD_CLI:BOOL=ON' "$build/CMakeCache.txt"; then
    expect "$prefix/lib/kjit/kjit-worker" -- "$prefix/bin/kjit" doctor
  fi
}

dispatch() {
  install_and_move
  for example in embed custom_kernel serving; do
    build_example $example
    expect -- $example/$example
    [[ $output != *'dispatch was skipped'* ]] || exit 77
    [[ $output == *'Dispatched and verified'* ]] || fail "$example: $output"
  done
  expect "with 0 modules loaded while serving" -- serving/serving
}

subdirectory() {
  cmake -S "$source/tests/package/subdirectory" -B host -DKJIT_SOURCE="$source" -DCMAKE_CXX_FLAGS="$OPTIMIZATION" \
    -DKJIT_WERROR="$WERROR"
  cmake --build host --parallel "$(nproc)"
  expect "1 compiled, 0 from the cache" -- host/embed
  cmake --install host --prefix "$PWD/host-prefix"
  [[ ! -e host-prefix ]] || fail "installing the host installed kjit"
}

pip_install() {
  "$python" -m pip install --no-build-isolation --no-deps --no-index --target site "$source" \
    --config-settings cmake.define.KJIT_WERROR="$WERROR"
  local binary
  for binary in site/kjit/{_native.abi3.so,lib/libkjit.so.0,lib/kjit/kjit-worker,bin/kjit}; do
    expect libc.so -- readelf --dynamic "$binary"
    [[ $output != *libstdc++* ]] || fail "$binary needs the host's libstdc++"
    ! nm --dynamic --demangle "$binary" | grep -E ' [A-Za-z] (std::|__cxa_throw|__gxx_personality|operator new)' ||
      fail "$binary shares part of libstdc++ with its host"
  done

  export PYTHONPATH=$PWD/site
  expect "$PWD/site/kjit/lib/kjit/kjit-worker" -- site/bin/kjit doctor
  expect -- "$python" -c 'import kjit, torch'
  expect -- "$python" -c 'import torch, kjit'
  # These pass exceptions and containers between the extension's libstdc++ and the library's.
  KJIT_TEST_FAKE_CUDA=$build/lib/libkjit_fake_cuda.so "$python" -m pytest -q -p no:cacheprovider \
    "$source"/tests/python/test_{load_jit,plans}.py
}

case $case in
  installed) installed ;;
  dispatch) dispatch ;;
  subdirectory) subdirectory ;;
  pip) pip_install ;;
  *) fail "unknown case '$case'" ;;
esac
