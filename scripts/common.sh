# shellcheck shell=bash
# What the scripts share: system packages, the Python environment and the builds. Every step first looks whether
# it has anything to do, so reruns are quick. Sourcing this file moves to the root of the checkout.
#
#   build/env       Python environment       build/cpp       library, command line and C++ tests
#   build/python    the extension's objects  build/install   the installed library and command line
#   build/bench     ceiling and results      build/logs      the output of each step

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
python=$root/build/env/bin/python
werror=${TILEWRIGHT_WERROR:-OFF}
cores=$(nproc)

export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}
export CMAKE_EXPORT_COMPILE_COMMANDS=ON
# With paths made relative, and one name for the compiler (pip would call it g++), build/cpp, build/python and
# other checkouts share their compiled objects.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CXX=${CXX:-c++}
export PYTHONNOUSERSITE=1

# The time is that since the first of our scripts started, which shows what each phase takes.
export TILEWRIGHT_STARTED=${TILEWRIGHT_STARTED:-$EPOCHSECONDS}
say() {
  local seconds=$((EPOCHSECONDS - TILEWRIGHT_STARTED))
  printf '==> %d:%02d %s\n' $((seconds / 60)) $((seconds % 60)) "$*" >&2
}
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
has() { command -v "$1" >/dev/null; }

# quietly LOG COMMAND...: keeps the output in build/logs/LOG.log, and shows its end only on failure.
quietly() {
  local log=$root/build/logs/$1.log
  shift
  mkdir -p "${log%/*}"
  "$@" >"$log" 2>&1 && return
  tail -n 60 "$log" >&2
  printf 'Failed: %s\nThe whole output is in %s\n' "$*" "$log" >&2
  return 1
}

# ---- System packages

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_update() {
  [[ -z ${apt_updated:-} ]] || return 0
  has apt-get || die "please install the equivalents of these Debian packages: $*"
  ((EUID == 0)) || has sudo || die "please run as root: apt-get install $*"
  # One unreachable repository fails the update, though the packages may well be in another.
  quietly apt-update as_root apt-get update || true
  apt_updated=yes
}

apt_install() {
  (($#)) || return 0
  say "Installing with apt: $*"
  apt_update "$@"
  quietly apt as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
}

has_header() { c++ -E -x c++ - <<<"#if !__has_include(<$1>)"$'\n#error\n#endif' &>/dev/null; }

# need WHAT=PACKAGE...: installs the package of each command, or header (a name with a dot), that is missing.
need() {
  local pair what missing=()
  for pair; do
    what=${pair%=*}
    if [[ $what == *.* ]]; then has_header "$what"; else has "$what"; fi || missing+=("${pair#*=}")
  done
  apt_install "${missing[@]}"
}

need_build_tools() {
  need c++=g++ cmake=cmake ninja=ninja-build ccache=ccache hwy/highway.h=libhwy-dev \
    CLI/CLI.hpp=libcli11-dev nlohmann/json.hpp=nlohmann-json3-dev "$@"
  export CMAKE_GENERATOR=Ninja CMAKE_CXX_COMPILER_LAUNCHER=ccache
}

need_test_tools() { need_build_tools gtest/gtest.h=libgtest-dev git=git pkg-config=pkg-config; }

# ---- The Python environment

# Prints the conda client to use, if there is one and TILEWRIGHT_NO_CONDA is not set.
conda_client() {
  [[ -z ${TILEWRIGHT_NO_CONDA:-} ]] && { type -P micromamba || type -P mamba || type -P conda; }
}

from_conda_forge() {
  quietly conda "$(conda_client)" "$1" --yes --prefix "$root/build/env" --override-channels -c conda-forge "${@:2}"
}

from_pypi() { quietly pip "$python" -m pip install "$@"; }

# once NAME KEY COMMAND...: runs the command, unless it has succeeded in this environment with the same key.
once() {
  local stamp=$root/build/env/.done-$1 key=$2
  [[ -f $stamp && $(<"$stamp") == "$key" ]] && return
  rm -f "$stamp"
  "${@:3}"
  printf '%s\n' "$key" >"$stamp"
}

create_venv() {
  local has_headers='import pathlib, sysconfig; assert pathlib.Path(sysconfig.get_path("include"), "Python.h").exists()'
  local missing=()
  python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
  python3 -c "$has_headers" 2>/dev/null || missing+=(python3-dev)
  apt_install "${missing[@]}"
  quietly venv python3 -m venv --clear build/env
}

create_environment() {
  say "Creating a Python environment in build/env"
  rm -rf build/env build/python
  # conda-forge has PyTorch for the CPU alone, and oneDNN; PyPI's PyTorch brings gigabytes of GPU libraries.
  if conda_client >/dev/null; then
    from_conda_forge create python=3.11 pip numpy ml_dtypes && return
    say "conda-forge failed; using a virtual environment instead"
  fi
  create_venv
  from_pypi --upgrade pip numpy ml_dtypes 'tomli; python_version < "3.11"'
}

# need_requirements GROUP: installs "build" or a group of optional dependencies, as pyproject.toml lists them.
need_requirements() {
  local text requirements
  text=$("$python" scripts/requirements.py "$1")
  mapfile -t requirements <<<"$text"
  once "$1" "$text" from_pypi "${requirements[@]}"
}

install_peers() {
  if [[ -d build/env/conda-meta ]] && conda_client >/dev/null; then
    say "Installing PyTorch and the other peers from conda-forge"
    from_conda_forge install "$@"
    return
  fi
  say "Installing PyTorch and the other peers from PyPI (several gigabytes)"
  from_pypi torch
  local wheels
  for wheels in "onnxruntime onnx" ducc0 onednn-cpu-gomp scipy mkl; do
    # shellcheck disable=SC2086  # One peer may be several packages.
    from_pypi --only-binary :all: $wheels 2>/dev/null || say "Unavailable: PyPI has no $wheels for this machine"
  done
  # PyPI has FFTW only inside other packages. The subshell keeps a machine without apt from ending the script.
  ("$python" -c 'import ctypes; ctypes.CDLL("libfftw3_omp.so.3"); ctypes.CDLL("libfftw3f_omp.so.3")' ||
    apt_install libfftw3-double3 libfftw3-single3) 2>/dev/null || say "Unavailable: apt could not install FFTW"
}

need_environment() { once environment "$root" create_environment; }

need_peers() {
  # On x86-64, the only machine that MKL is made for, PyTorch brings it.
  local packages=(pytorch-cpu onnxruntime onnx 'onednn=3.*=omp*' ducc0 'fftw=3.*=nompi*' scipy)
  need_environment
  once peers "${packages[*]}" install_peers "${packages[@]}"
}

install_model_peers() {
  say "Installing the libraries of models, and the engines that run them"
  # Each build of torchvision, which timm imports, fits one build of PyTorch. So both come from the same place, and
  # nothing here may replace what the operators are measured against.
  if [[ -d build/env/conda-meta ]] && conda_client >/dev/null; then
    from_conda_forge install --freeze-installed 'torchvision=*=cpu*'
  fi
  local pins=build/env/pins.txt engine
  "$python" -m pip list --format=freeze | grep -E '^(numpy|onnx|onnxruntime|protobuf|torch)==' >"$pins"
  from_pypi --constraint "$pins" "$@"
  # These need only NumPy and PyTorch. OpenVINO would otherwise bring a package that sends telemetry.
  for engine in openvino ncnn pnnx; do
    from_pypi --only-binary :all: --no-deps "$engine" 2>/dev/null || say "Unavailable: PyPI has no $engine for this machine"
  done
}

# Only the benchmark of whole models needs these. PyTorch's export to ONNX needs onnxscript.
need_model_peers() {
  local packages=(torchvision timm transformers diffusers onnxscript)
  need_peers
  once model-peers "${packages[*]}" install_model_peers "${packages[@]}"
}

# ---- Builds

# What both builds hold: everything, unless TILEWRIGHT_INSTRUCTION_SETS or TILEWRIGHT_BUILD_CUDA says otherwise. The
# settings are always given, or else a build folder would keep those of an earlier run.
[[ $(uname -m) == x86_64 ]] && all_instruction_sets='sse4;avx2;avx512' || all_instruction_sets=neon
build_settings=(
  "TILEWRIGHT_WERROR=$werror"
  "TILEWRIGHT_INSTRUCTION_SETS=${TILEWRIGHT_INSTRUCTION_SETS:-$all_instruction_sets}"
  "TILEWRIGHT_BUILD_CUDA=${TILEWRIGHT_BUILD_CUDA:-ON}"
)

# build_cpp [CMAKE OPTION...]: builds in build/cpp and installs into build/install.
build_cpp() {
  say "Building the library and the command line (progress: build/logs/cpp.log)"
  quietly cpp cmake -S . -B build/cpp "${build_settings[@]/#/-D}" "$@"
  quietly cpp cmake --build build/cpp
  quietly cpp-install cmake --install build/cpp --prefix "$root/build/install"
}

install_package() {
  say "Building the Python package (progress: build/logs/python.log)"
  quietly python "$python" -m pip install --verbose --no-build-isolation --no-deps --force-reinstall \
    --config-settings build-dir=build/python "${build_settings[@]/#/--config-settings=cmake.define.}" .
}

build_python() {
  need_environment
  need_requirements build
  local sources
  sources=$(find CMakeLists.txt pyproject.toml cmake compat/acl include python sim src -type f -not -name '*.pyc' -print0 |
    sort -z | xargs -0 sha256sum | sha256sum)
  once package "$sources ${build_settings[*]}" install_package
}

build_bench() {
  quietly bench cmake -S bench/native -B build/bench -DCMAKE_BUILD_TYPE=Release -DTILEWRIGHT_WERROR="$werror" \
    -DCMAKE_PREFIX_PATH="$root/build/install"
  quietly bench cmake --build build/bench --target "$@"
}

# ---- Tests

run_ctest() { ctest --test-dir "$1" --parallel "$cores" --output-on-failure --no-tests=error --progress "${@:2}"; }

# test_variant NAME CMAKE-OPTION...: builds the C++ tests alone in build/NAME, and runs all but the slow ones
# and those that match $skipped_tests.
test_variant() {
  say "C++ tests: $1 (progress of the build: build/logs/$1.log)"
  quietly "$1" cmake -S . -B "build/$1" -DTILEWRIGHT_BUILD_TESTS=ON -DTILEWRIGHT_BUILD_CLI=OFF "${@:2}"
  quietly "$1" cmake --build "build/$1"
  run_ctest "build/$1" --label-exclude slow ${skipped_tests:+--exclude-regex "$skipped_tests"}
}

# test_sanitized NAME SANITIZERS CMAKE-OPTION...: the same with assertions on, and optimised little to build quickly.
test_sanitized() {
  UBSAN_OPTIONS=print_stacktrace=1 test_variant "$1" -DTILEWRIGHT_SANITIZE="$2" \
    -DCMAKE_BUILD_TYPE=Sanitized -DCMAKE_CXX_FLAGS_SANITIZED="-Og -g1" "${@:3}"
}

# Prints a hash of the files on which the narrower instruction sets depend, and one for the CUDA back end.
# .ci/wide-passed keeps those that last passed their tests.
wide_fingerprints() {
  local shared=(src/ops tests/backends tests/support)
  echo "$(fingerprint "${shared[@]}" src/backends/cpu src/CMakeLists.txt) instruction sets"
  echo "$(fingerprint "${shared[@]}" src/backends/cuda cmake/Cuda.cmake tests/cuda python/extension) CUDA"
}

fingerprint() { sources "$@" | xargs -d '\n' sha256sum | sha256sum | cut -c 1-20; }

# Prints the files that match, committed or not, apart from ignored and deleted ones.
sources() {
  LC_ALL=C comm -23 <(git ls-files --cached --others --exclude-standard -- "$@" | LC_ALL=C sort) \
    <(git ls-files --deleted | LC_ALL=C sort)
}

widest_instruction_set() {
  case $(c++ -march=native -dM -E - </dev/null) in
    *__aarch64__*) echo neon ;;
    *__AVX512BW__*) echo avx512 ;;
    *__AVX2__*) echo avx2 ;;
    *) echo sse4 ;;
  esac
}
