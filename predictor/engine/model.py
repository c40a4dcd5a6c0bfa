"""A loaded model: its immutable weights, its tokenizer and its worker threads."""

import json
import os
import threading
import time
import weakref
from collections.abc import Iterable
from typing import Any, Self

from predictor.cache import fingerprint_files, hash_text, load_or_build_arrays
from predictor.engine import kernels
from predictor.engine.context import Context
from predictor.engine.packing import LAYOUT_VERSION, pack_checkpoint
from predictor.model.registry import DEFAULT_MODEL, locate_model
from predictor.model.shape import Shape
from predictor.model.tokenizer import Tokenizer
from predictor.validation import validate_integer

MAX_THREAD_COUNT = 64  # as in kernels/transformer/pool.pxi
MAX_DEFAULT_THREAD_COUNT = 4  # more threads would be limited by memory bandwidth


def get_default_thread_count() -> int:
    """Return PREDICTOR_THREADS if it is set, or else the number of usable physical cores, at most 4."""
    if setting := os.environ.get("PREDICTOR_THREADS", "").strip():
        thread_count: Any = int(setting) if setting.isdecimal() and len(setting) < 9 else setting
        return validate_integer("PREDICTOR_THREADS", thread_count, 1, MAX_THREAD_COUNT)
    import psutil

    process = psutil.Process()
    core_count = psutil.cpu_count(logical=False) or 1
    affinity_count = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else core_count
    return min(MAX_DEFAULT_THREAD_COUNT, core_count, affinity_count)


class Model:
    """A language model that any number of contexts and threads may share. It runs one pass at a time.

    Create one with `Model.load`.

    Attributes:
        path: The GGUF file.
        shape: The model's dimensions.
        bos: The start token.
        threads: The number of threads that run a pass, including the caller's.
        kernel: The name of the kernel in use, such as "avx2".
        rows_per_pass: How many extra rows cost as much as the fixed cost of a pass, on that kernel.
    """

    def __init__(self, spec: str | os.PathLike[str], threads: int | None, kernel: str | None) -> None:
        if threads is None:
            threads = get_default_thread_count()
        self.threads = validate_integer("threads", threads, 1, MAX_THREAD_COUNT)
        self.kernel = kernels.select_kernel(kernel)
        self.rows_per_pass = kernels.KERNELS[self.kernel].rows_per_pass
        self.path = locate_model(spec)
        self.cache_name = f"{self.path.stem[:40]}-{hash_text(str(self.path.resolve()))}"
        # If the GGUF file has no tokenizer, it is read from these files.
        sibling_paths = map(self.path.with_name, ("tokenizer.json", "tokenizer.model", "config.json"))
        self.cache_key = f"{LAYOUT_VERSION} {fingerprint_files(self.path, *sibling_paths)}"
        module = kernels.load_kernel(self.kernel)
        self._arrays = load_or_build_arrays(
            self.cache_name,
            f"{self.cache_key} {module.weight_offset}",
            lambda: pack_checkpoint(self.path, module.weight_offset),
        )
        self.shape = Shape(**json.loads(self._arrays["shape"].tobytes()))
        self.tokenizer = Tokenizer(self._arrays)
        self.bos = self.tokenizer.bos
        pool = module.ThreadPool(self.threads)
        self.transformer = module.Transformer(self.shape, self._arrays, pool)
        # Contexts refer to the transformer, so the workers run until the model and its contexts are freed.
        self._stop_workers = weakref.finalize(self.transformer, pool.close)
        for thread in range(1, self.threads):
            threading.Thread(target=pool.run_worker, args=(thread,), name="predictor", daemon=True).start()

    @classmethod
    def load(
        cls,
        spec: str | os.PathLike[str] = DEFAULT_MODEL,
        threads: int | None = None,
        kernel: str | None = None,
    ) -> Self:
        """Load a model, downloading and converting it on first use.

        Args:
            spec: A model name, a GGUF file, a Hugging Face directory or a repository id.
            threads: From 1 to 64. The default is PREDICTOR_THREADS, or the physical cores, at most 4.
            kernel: A kernel name. The default is PREDICTOR_KERNEL, or the fastest that the CPU can run.

        Returns:
            The loaded model.

        Raises:
            InputError: `threads` is out of range, or `kernel` is not available.
            ModelError: The model cannot be found, downloaded or read.
        """
        return cls(spec, threads, kernel)

    def encode(self, text: str) -> list[int]:
        """Return the token ids of `text`, without the start token `bos`."""
        return self.tokenizer.encode(text)

    def decode(self, tokens: Iterable[int]) -> str:
        """Return the text that the token ids in `tokens` encode."""
        return self.tokenizer.decode(tokens)

    def context(self, n_ctx: int = 512, n_batch: int = 64, n_ubatch: int | None = None) -> Context:
        """Create a pool of KV cells in which to evaluate tokens.

        Args:
            n_ctx: The number of cells. Each evaluated token occupies one.
            n_batch: The maximum number of rows in a batch.
            n_ubatch: The maximum number of rows in a forward pass: at most `n_batch`, which is the default.

        Returns:
            An empty context.

        Raises:
            InputError: A size is out of range.
            EngineError: There is not enough memory for `n_ctx` cells.
        """
        return Context(self.transformer, self.shape.vocab, n_ctx, n_batch, n_ubatch)

    def close(self) -> None:
        """Stop the worker threads, as garbage collection would. Later passes run on the calling thread."""
        self._stop_workers()

    def get_stage_seconds(self) -> dict[str, float]:
        """Return the cumulative kernel seconds for "products" (matmuls), "attention", "softmax", "other"."""
        return self.transformer.get_stage_seconds()

    def time_weight_read(self) -> float:
        """Return the seconds that the threads take only to read the weights: a lower bound for one pass."""
        names = [name for name in self._arrays if name.endswith("_proj")]
        names.append("lm_head" if "lm_head" in self._arrays else "embedding")
        with self.transformer:
            start = time.perf_counter()
            for name in names:
                self.transformer.read_memory(self._arrays[name])
            return time.perf_counter() - start
