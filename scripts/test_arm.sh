#!/usr/bin/env bash
# Cross-compiles the copy of the project in build/arm/source, and tests the engine under QEMU.
# `make test-arm` runs this, on Debian for x86-64.
set -euo pipefail
pip=$PWD/.venv/bin/pip
cd build/arm
python_root=$PWD/python

if ! hash aarch64-linux-gnu-gcc qemu-aarch64; then
    echo "Install the cross-compiler and QEMU first: apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user" >&2
    exit 1
fi

version=$(basename "$python_root"/include/python3*)
version=${version#python}

# The native Python drives the build, with the target's compiler and headers.
_PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so \
    CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
    CFLAGS="-DNDEBUG -I$python_root/include/python$version" \
    "$pip" install --quiet --no-compile --target site --only-binary :all: --python-version "$version" \
    --platform=manylinux_2_{28,17}_aarch64 ./source pytest

# usage: run_emulated_tests CPU EXPECTED_KERNELS [PYTEST_OPTION]...
# Fails unless exactly EXPECTED_KERNELS are available on the emulated CPU.
run_emulated_tests() {
    local python=(qemu-aarch64 -cpu "$1" -L /usr/aarch64-linux-gnu "$python_root/bin/python3" -s) available_kernels
    available_kernels=$("${python[@]}" -c "from predictor.engine import kernels; print(*kernels.list_available_kernels())")
    echo "$1: $available_kernels"
    [[ $available_kernels == "$2" ]]
    "${python[@]}" -m pytest --quiet tests/engine --ignore tests/engine/test_default_model.py "${@:3}"
}

rm -rf site/tests  # a dependency installs a top-level "tests" package
cp -R source/{tests,pyproject.toml} site
cd site
run_emulated_tests cortex-a76 "neon_dot neon_base portable"
run_emulated_tests cortex-a53 "neon_base portable" -k "not portable"
