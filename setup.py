"""Builds the extension modules. The forward pass is compiled once for each instruction set of the target.

PREDICTOR_CHECKED=1 enables bounds checks and AddressSanitizer.
"""

import os
import platform
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PLATFORM = sysconfig.get_platform()
MACHINE = PLATFORM.rpartition("-")[2]
if MACHINE == "universal2":  # one compiler run cannot take the flags of two architectures
    MACHINE = platform.machine()
    os.environ["ARCHFLAGS"] = f"-arch {MACHINE}"
IS_MSVC = sys.platform == "win32"  # a cross-build for Windows uses Clang
IS_CHECKED_BUILD = os.environ.get("PREDICTOR_CHECKED") == "1"

# The flags of each instruction set, as (GCC and Clang, MSVC).
X86_ISA_FLAGS = {
    "avx512": ("-mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma -mf16c", "/arch:AVX512"),
    "avxvnni": ("-mavx2 -mfma -mf16c -mavxvnni", "/arch:AVX2"),
    "avx2": ("-mavx2 -mfma -mf16c", "/arch:AVX2"),
}
ARM_ISA_FLAGS = {"neon_dot": ("-march=armv8.2-a+dotprod", ""), "neon_base": ("", "")}
NATIVE_ISA_FLAGS = {
    "x86_64": X86_ISA_FLAGS,
    "amd64": X86_ISA_FLAGS,
    "aarch64": ARM_ISA_FLAGS,
    "arm64": ARM_ISA_FLAGS,
}.get(MACHINE, {})
ISA_FLAGS = {**NATIVE_ISA_FLAGS, "portable": ("", "")}
OPTIONAL_ISAS = {"avxvnni"}  # compilers from before 2021 do not support it

# -ffp-contract=off: only explicit multiply-adds may be fused, or a row's result could depend on its tile.
# -fno-strict-aliasing: attention heads are written as int16 and read as int32 pairs.
# -fno-wrapv: overrides Python's -fwrapv, which prevents the optimisation of address arithmetic in loops.
GNU_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-wrapv"]
COMMON_FLAGS = ["/O2", "/fp:precise"] if IS_MSVC else GNU_FLAGS
SANITIZER_FLAGS = ["-fsanitize=address", "-g1"] if IS_CHECKED_BUILD else []
CYTHON_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": IS_CHECKED_BUILD,
    "initializedcheck": IS_CHECKED_BUILD,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}


def create_extension(name: str, source: str, isa_flags: str = "") -> Extension:
    """Cythonize kernels/`source`.pyx, and return it as the extension predictor._kernels.`name`."""
    (extension,) = cythonize(
        Extension(f"predictor._kernels.{name}", [f"kernels/{source}.pyx"]),
        build_dir=f"build/{'checked' if IS_CHECKED_BUILD else 'cython'}/{name}",
        include_path=["kernels", "kernels/isa", "kernels/transformer"],
        compiler_directives=CYTHON_DIRECTIVES,
    )
    # Set after cythonize, because it copies options between extensions that share a source.
    extension.include_dirs = ["kernels/isa"]
    extension.depends = [path.as_posix() for path in Path("kernels").rglob("*.h")]
    extension.define_macros = [(f"ISA_{name}", "1")]
    extension.extra_compile_args = COMMON_FLAGS + SANITIZER_FLAGS + isa_flags.split()
    extension.extra_link_args = SANITIZER_FLAGS
    extension.optional = name in OPTIONAL_ISAS
    return extension


setup(
    ext_modules=[
        *(create_extension(name, "transformer/forward", flags[IS_MSVC]) for name, flags in ISA_FLAGS.items()),
        create_extension("cell", "transformer/cell"),
        create_extension("processor", "isa/processor"),
        create_extension("tree", "search/tree"),
    ],
    options={"build_ext": {"parallel": os.cpu_count()}},
)
