"""A wrapper of llama.cpp's C API that measures only the time spent inside `llama_decode`."""

import ctypes
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import llama_cpp
import numpy as np
from numpy.typing import NDArray

CELL_COUNT = 256  # the smallest KV cache that llama.cpp allocates; its attention scans every cell
MAX_SEQUENCE_COUNT = 33  # the context and up to 32 beams


class BatchRow(NamedTuple):
    token: int
    position: int
    sequence_id: int
    needs_logits: bool = True


class LlamaContext:
    """A llama.cpp model and its unified KV cache, in which sequences share cells."""

    def __init__(self, path: Path, thread_count: int, flash_attention: bool) -> None:
        logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
        llama_cpp.llama_backend_init()
        self.flash_attention = flash_attention
        self._model = llama_cpp.llama_model_load_from_file(
            bytes(path), llama_cpp.llama_model_default_params()
        )
        if not self._model:
            raise RuntimeError(f"llama.cpp cannot load {path}")
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = params.n_batch = params.n_ubatch = CELL_COUNT
        params.n_seq_max = MAX_SEQUENCE_COUNT
        params.kv_unified = True
        params.n_threads = params.n_threads_batch = thread_count
        params.flash_attn_type = (
            llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
            if flash_attention
            else llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        self._context = llama_cpp.llama_init_from_model(self._model, params)
        self._memory = llama_cpp.llama_get_memory(self._context)
        self._vocabulary = llama_cpp.llama_model_get_vocab(self._model)
        self._batch = llama_cpp.llama_batch_init(CELL_COUNT, 0, 1)
        self.vocabulary_size: int = llama_cpp.llama_vocab_n_tokens(self._vocabulary)
        self.bos: int = llama_cpp.llama_vocab_bos(self._vocabulary)
        # Running totals over all calls of `decode`.
        self.decode_seconds = 0.0
        self.pass_count = 0
        self.row_count = 0

    def encode(self, text: str) -> list[int]:
        """Return the token ids of `text`, with no special tokens."""
        data = text.encode()
        tokens = (llama_cpp.llama_token * (len(data) + 1))()
        count = llama_cpp.llama_tokenize(self._vocabulary, data, len(data), tokens, len(tokens), False, False)
        return list(tokens[:count])

    def get_piece(self, token: int) -> bytes:
        """Return the bytes of `token`, which are empty for a special token."""
        buffer = ctypes.create_string_buffer(1024)
        length = llama_cpp.llama_token_to_piece(self._vocabulary, token, buffer, len(buffer), 0, False)
        return buffer.raw[:length]

    def truncate_sequence(self, sequence_id: int, length: int = 0) -> None:
        """Remove the cells of sequence `sequence_id` at position `length` and after."""
        llama_cpp.llama_memory_seq_rm(self._memory, sequence_id, length, -1)

    def fork_sequence(self, parent_id: int, child_id: int) -> None:
        """Clear sequence `child_id`, and make it share every cell of sequence `parent_id`."""
        self.truncate_sequence(child_id)
        llama_cpp.llama_memory_seq_cp(self._memory, parent_id, child_id, -1, -1)

    def decode(self, rows: Sequence[BatchRow]) -> NDArray[np.float32]:
        """Run one forward pass on `rows`, and return the logits of those with `needs_logits`.

        The result has the shape [rows, vocabulary], and is a view that is valid until the next pass.
        """
        batch = self._batch
        batch.n_tokens = len(rows)
        for i, row in enumerate(rows):
            batch.token[i], batch.pos[i], batch.logits[i] = row.token, row.position, row.needs_logits
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, row.sequence_id
        start_time = time.perf_counter()
        status = llama_cpp.llama_decode(self._context, batch)
        self.decode_seconds += time.perf_counter() - start_time
        if status:
            raise RuntimeError(f"llama_decode returned {status}")
        self.pass_count += 1
        self.row_count += len(rows)
        shape = (sum(row.needs_logits for row in rows), self.vocabulary_size)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), shape)
