# shellcheck shell=bash
# The set-up that the scripts in tools/ share. Source it from the repository's root.
#
# It looks for files and programs, not for package names, so whatever is there already counts and needs no network.

deps=$PWD/.deps
venv=$deps/venv
missing=()
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

say() { printf '\n==> %s\n' "$*"; }
die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# System packages. In `need_*`, a PACKAGE of "a|b" stands for the first of them that apt offers.

have_header() {
  local dirs prefixes dir
  IFS=: read -ra dirs <<<"${CPATH:-}:${CPLUS_INCLUDE_PATH:-}:/usr/local/include:/usr/include"
  IFS=: read -ra prefixes <<<"${CMAKE_PREFIX_PATH:-}"
  for dir in "${dirs[@]}" "${prefixes[@]/%//include}" "${prefixes[@]}"; do
    [[ -n $dir && -f $dir/$1 ]] && return
  done
  return 1
}

need_program() { command -v "$2" >/dev/null || missing+=("$1"); } # PACKAGE PROGRAM
need_header() { have_header "$2" || missing+=("$1"); }            # PACKAGE HEADER

first_offered() {
  local package
  for package in ${1//|/ }; do
    [[ $(LC_ALL=C apt-cache policy "^$package\$") == *'Candidate: '[0-9]* ]] && break
  done
  echo "$package"
}

install_missing() {
  ((${#missing[@]} > 0)) || return 0
  local as_root=() packages=() package
  command -v apt-get >/dev/null ||
    die "this system has no apt; install its equivalents of these Debian packages and run again: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; install these packages as root and run again: ${missing[*]}"
    as_root=(sudo)
  fi

  say "Installing what is missing, with apt: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || echo "apt-get update failed; trying with the package lists at hand" >&2
  for package in "${missing[@]}"; do
    [[ $package == *'|'* ]] && package=$(first_offered "$package")
    packages+=("$package")
  done
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" ||
    die "apt could not install ${packages[*]}"
  missing=()
}

need_build_tools() {
  need_program g++ "${CXX:-g++}"
  need_program cmake cmake
  need_program ninja-build ninja
  need_header libfmt-dev fmt/format.h
  need_header libspdlog-dev spdlog/logger.h
  need_header libxxhash-dev xxhash.h
  need_header libcli11-dev CLI/CLI.hpp
  need_header nlohmann-json3-dev nlohmann/json.hpp
}

need_redis_client() {
  need_header libhiredis-dev hiredis/hiredis.h
  need_header libssl-dev openssl/ssl.h
}

need_test_tools() {
  have_header catch2/catch.hpp || need_header 'libcatch2-dev|catch2' catch2/catch_all.hpp
  need_redis_client
  need_program redis-server redis-server
  need_program openssl openssl
}

need_python_headers() {
  local include
  include=$("${KJIT_PYTHON:-python3}" -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null) || true
  [[ -f $include/Python.h ]] || missing+=(python3-dev)
}

# Python packages, in .deps/venv.

make_venv() {
  "$venv/bin/python" -c 'import pip' 2>/dev/null && return
  python3 -c 'import ensurepip, venv' 2>/dev/null || missing+=(python3-venv ca-certificates)
  install_missing
  python3 -m venv --clear "$venv"
}

pip_install() { "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }

need_python_packages() {
  make_venv
  pip_install --no-index "$@" 2>/dev/null && return
  say "Installing into .deps/venv: $*"
  pip_install "$@" || die "pip could not install $*"
}

# Environments from conda-forge, for what neither apt nor PyPI has: PyTorch without CUDA, and a compiler for an old glibc.

# Makes .deps/NAME, unless it was last made from the same list.
need_environment() { # NAME CONDA_PACKAGE... -- PIP_ARGUMENT...
  local prefix=$deps/$1 wanted=${*:2} packages=()
  shift
  [[ $(cat "$prefix/wanted.txt" 2>/dev/null) != "$wanted" ]] || return 0
  command -v micromamba >/dev/null ||
    die "this needs micromamba, a single program: see https://mamba.readthedocs.io, or 'conda install -c conda-forge micromamba'"
  while [[ $1 != -- ]]; do packages+=("$1") && shift; done

  say "Installing into ${prefix#"$PWD"/}: $wanted"
  rm -rf "$prefix"
  micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge --no-pyc pip "${packages[@]}" \
    >/dev/null || die "micromamba could not install ${packages[*]}"
  "$prefix/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore "${@:2}" ||
    die "pip could not install ${*:2}"
  echo "$wanted" >"$prefix/wanted.txt"
}

# NVRTC and the CUDA headers: a toolkit's, or else NVIDIA's wheels in .deps/cuda, where CMake looks.

# Cubins from NVRTC 13 need driver 580 or later.
driver_needs_cuda_12() {
  local version
  version=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || return 1
  [[ $version =~ ^([0-9]+)\. ]] && ((BASH_REMATCH[1] < 580))
}

# The places are those of tools/cmake/FindCudaHeaders.cmake and runtime/compile/toolkit.cpp.
have_toolkit() { # PATTERN, for NVRTC's major version
  local root
  for root in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /opt/cuda /usr; do
    [[ -n $root && -f $root/include/cudaTypedefs.h && -f $root/include/nvrtc.h ]] || continue
    compgen -G "$root/lib*/libnvrtc.so.$1" >/dev/null && return
    [[ $root == /usr ]] && compgen -G "/usr/lib/*-linux-gnu/libnvrtc.so.$1" >/dev/null && return
  done
  return 1
}

fetch_cuda_wheels() {
  local stage=$deps/cuda.partial part
  make_venv
  say "Found no CUDA toolkit to use. Installing NVIDIA's wheels into .deps/cuda: $*"
  rm -rf "$stage"
  pip_install --no-deps --no-compile --only-binary :all: --target "$stage/wheels" "$@" || die "pip could not install $*"
  # CUDA 12's wheels each have a folder of their own, and 13's share one. Either way, make one include/ and one lib/.
  mkdir -p "$stage/cuda/lib"
  for part in "$stage"/wheels/nvidia/*/include; do cp -R "$part" "$stage/cuda/"; done
  mv "$stage"/wheels/nvidia/*/lib/libnvrtc{,-builtins}.so.* "$stage/cuda/lib/"
  echo "$*" >"$stage/cuda/wheels.txt"
  rm -rf "$deps/cuda"
  mv "$stage/cuda" "$deps/cuda"
  rm -rf "$stage"
}

need_cuda() {
  local major='1[2-9]'
  local wheels=(nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88
    nvidia-cuda-cccl==13.0.85)
  if driver_needs_cuda_12; then
    major=12
    wheels=(nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-nvcc-cu12==12.9.86
      nvidia-cuda-cccl-cu12==12.9.27)
  fi
  [[ ! -d $deps/cuda ]] && have_toolkit "$major" && return
  [[ $(cat "$deps/cuda/wheels.txt" 2>/dev/null) == "${wheels[*]}" ]] || fetch_cuda_wheels "${wheels[@]}"
  # These two come before a build's own NVRTC, and can only name a toolkit that was passed over.
  if [[ -n ${CUDA_HOME:-}${CUDA_PATH:-} ]]; then
    echo "Using .deps/cuda, not CUDA_HOME or CUDA_PATH; unset them to do the same outside this script."
    unset CUDA_HOME CUDA_PATH
  fi
}

# Building.

build_dir_of() { [[ $1 == release ]] && echo build || echo "build-$1"; }

configure() { # PRESET [CMAKE_OPTION...]
  local preset=$1 cache fresh=()
  shift
  cache=$(build_dir_of "$preset")/CMakeCache.txt
  # CMake refuses a build folder that was configured in another place, as after moving the checkout.
  [[ -f $cache ]] && ! grep -qxF "CMAKE_HOME_DIRECTORY:INTERNAL=$PWD" "$cache" && fresh=(--fresh)
  cmake --preset "$preset" "${fresh[@]}" --log-level=WARNING -U 'CudaHeaders_*_DIR' -U xxHash_INCLUDE_DIR \
    -U '_Python_*' -U 'KJIT_TEST_*' "$@" >/dev/null
}

# Installs what the tests need too, and configures with every target on.
configure_everything() { # PRESET [CMAKE_OPTION...]
  local python=$venv/bin/python
  need_build_tools
  need_test_tools
  need_python_headers
  install_missing
  need_cuda
  if [[ -n ${KJIT_PYTHON:-} ]]; then
    python=$(command -v "$KJIT_PYTHON") || die "KJIT_PYTHON names $KJIT_PYTHON, which is not a program"
    "$python" -c 'import pytest' 2>/dev/null || die "KJIT_PYTHON names $KJIT_PYTHON, which has no pytest"
  else
    need_python_packages 'pytest>=8' pycparser 'matplotlib>=3.8'
  fi
  configure "$1" -DKJIT_BUILD_CLI=ON -DKJIT_BUILD_TESTS=ON -DKJIT_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python" "${@:2}"
}
