#!/usr/bin/env bash
# Creates build/windows/wine, a Windows 10 Wine prefix that can run build/windows/python. The Makefile runs this.
set -euo pipefail
system_directory=build/windows/wine/drive_c/windows/system32

if ! command -v wine >/dev/null; then
    install_command="apt-get install -qq -y --no-install-recommends wine wine64"
    if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
        echo "Install Wine first. On Debian: sudo $install_command" >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive $install_command
fi

scripts/wine.sh winecfg -v win10
cp build/windows/python/ucrtbase.dll $system_directory

# Extensions written in Rust import ProcessPrng, which Wine 8 lacks.
cat >build/windows/prng.c <<'END'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return RtlGenRandom(data, size); }
END
scripts/zig_cc.sh -target x86_64-windows-gnu -shared -s -O2 build/windows/prng.c -o $system_directory/bcryptprimitives.dll

# Wine 8 also lacks CopyFile2. With it removed from _winapi, shutil falls back to an ordinary copy.
echo 'import _winapi; del _winapi.CopyFile2' >build/windows/python/Lib/sitecustomize.py

# micromamba installs pip in the Linux layout, whose "lib" collides with "Lib" in case-insensitive paths.
rm -rf build/windows/python/{bin,lib}
scripts/wine.sh build/windows/python/python.exe -m ensurepip >/dev/null
