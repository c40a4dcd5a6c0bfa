"""Selects and loads the build of the forward pass (the kernel) that suits this CPU."""

import importlib
import os
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from predictor._kernels import processor
from predictor.errors import InputError
from predictor.model.shape import Shape

type Float32Array = NDArray[np.float32]
type Int32Array = NDArray[np.int32]
type PackedProbabilities = NDArray[np.uint16]  # in the format of kernels/probability.pxd
type PollCallback = Callable[[], None] | None


class KernelInfo(NamedTuple):
    required_features: set[str]  # names from `processor.detect_features()`
    rows_per_pass: int  # this many extra rows cost as much as a pass's fixed cost of reading the weights


# Fastest first. For the Arm kernels, `rows_per_pass` is an estimate from instruction counts.
KERNELS = {
    "avx512": KernelInfo({"avx2", "avx512", "avx512vnni"}, 11),
    "avxvnni": KernelInfo({"avx2", "avxvnni"}, 7),
    "avx2": KernelInfo({"avx2"}, 5),
    "neon_dot": KernelInfo({"neon", "dotprod"}, 5),
    "neon_base": KernelInfo({"neon"}, 2),
    "portable": KernelInfo(set(), 1),
}


class ThreadPool(Protocol):
    """The interface of the class that kernels/transformer/pool.pxi defines and documents."""

    def run_worker(self, thread: int) -> None: ...
    def close(self) -> None: ...


class Transformer(Protocol):
    """The interface of the class that kernels/transformer/forward.pyx defines and documents."""

    def __enter__(self) -> None: ...
    def __exit__(self, *exception_info: object) -> None: ...
    def allocate_kv_cache(self, cell_count: int) -> Int32Array: ...
    def allocate_logits(self, row_count: int) -> Float32Array: ...
    def reserve_scratch_logits(self, row_count: int) -> Float32Array: ...
    def run_pass(
        self,
        kv_cache: Int32Array,
        parents: Int32Array,
        depths: Int32Array,
        tokens: Int32Array,
        cells: Int32Array,
        output_rows: Int32Array,
        logits: Float32Array,
        poll: PollCallback = None,
    ) -> None: ...
    def compute_softmax(
        self, logits: Float32Array, token_order: Int32Array, token_mask: Float32Array
    ) -> list[tuple[PackedProbabilities, float]]: ...
    def get_stage_seconds(self) -> dict[str, float]: ...
    def read_memory(self, memory: NDArray[np.uint8]) -> None: ...


class KernelModule(Protocol):
    """The module that kernels/transformer/forward.pyx compiles to, for one instruction set."""

    weight_offset: int
    Transformer: Callable[[Shape, Mapping[str, NDArray[Any]], ThreadPool], Transformer]
    ThreadPool: Callable[[int], ThreadPool]


def list_available_kernels() -> list[str]:
    """Return the names of the kernels that were built and that this CPU can run, fastest first."""
    features = processor.detect_features()
    supported_names = (name for name, info in KERNELS.items() if info.required_features <= features)
    return [name for name in supported_names if find_spec(f"predictor._kernels.{name}")]


def select_kernel(name: str | None = None) -> str:
    """Return the available kernel that `name`, or else PREDICTOR_KERNEL, names, or the fastest by default.

    The name "neon" selects the fastest available NEON kernel.
    """
    name = (name or os.environ.get("PREDICTOR_KERNEL", "")).strip().lower()
    available_kernels = list_available_kernels()
    for kernel in available_kernels:
        if name in ("", kernel, kernel.partition("_")[0]):
            return kernel
    raise InputError(f"this processor has no kernel {name!r}; it can run: {', '.join(available_kernels)}")


def load_kernel(name: str) -> KernelModule:
    return importlib.import_module(f"predictor._kernels.{name}")
