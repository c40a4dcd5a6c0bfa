#!/usr/bin/env bash
# Runs Zig's Clang with GCC-style flags. Zig names Arm versions differently, so -march=armv8.2-a is translated.
exec "$(dirname "$0")/../.venv/bin/python" -m ziglang cc "${@/#-march=armv8.2-a/-mcpu=generic+v8_2a}"
