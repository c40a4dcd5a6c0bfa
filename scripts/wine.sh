#!/usr/bin/env bash
# usage: scripts/wine.sh PROGRAM [ARGUMENT]...
# Runs a Windows program in the Wine prefix that scripts/set_up_wine.sh creates.
set -euo pipefail
WINEPREFIX=$(realpath "$(dirname "$0")/..")/build/windows/wine
export WINEPREFIX WINEDEBUG=-all
# Wine's own C runtime lacks functions that numpy calls, and its WMI crashes when Python asks for the system's
# version. The other disabled modules would prompt for downloads or add desktop menu entries.
export WINEDLLOVERRIDES="ucrtbase=n,b;wbemprox,mscoree,mshtml,winemenubuilder.exe="

# Under Wine 8, Python cannot start if a standard stream is a regular file, so all three are pipes.
{ : | wine "$@" 2>&1 >&3 | cat >&2; } 3>&1 | cat
