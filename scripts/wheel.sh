#!/usr/bin/env bash
# usage: scripts/wheel.sh native | windows | macos-arm64 | macos-x86_64
# Builds build/TARGET/source into build/TARGET/wheel/. The Makefile runs this.
# The native Python runs setup.py. A cross-build uses Zig's Clang and the target's Python headers.
set -euo pipefail
project_root=$PWD
cd "build/$1"

# usage: configure_cross_build ZIG_TARGET WHEEL_PLATFORM EXTENSION_SUFFIX PYTHON_INCLUDE_DIRECTORY LINKER_FLAGS
configure_cross_build() {
    export CC="$project_root/scripts/zig_cc.sh -target $1" _PYTHON_HOST_PLATFORM=$2 SETUPTOOLS_EXT_SUFFIX=$3
    export CFLAGS="-DNDEBUG -I$PWD/python/$4" LDSHARED="$CC -shared -s $5"
}

case $1 in
windows)
    configure_cross_build x86_64-windows-gnu win-amd64 .pyd include "$(echo "$PWD"/python/libs/python3?*.lib)"
    CFLAGS+=" -DMS_WIN64" # pyconfig.h defines it only for MSVC
    ;;
macos-*)
    machine=${1#macos-}
    configure_cross_build "${machine/arm64/aarch64}-macos.11.0" "macosx-11.0-$machine" .so \
        "include/$(basename python/include/python3*)" "-undefined dynamic_lookup"
    ;;
esac

rm -rf wheel
"$project_root/.venv/bin/python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir wheel ./source
