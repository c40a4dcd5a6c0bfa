"""The Llama forward pass, over rows that share one pool of KV cells. Compiled once per instruction set.

A row's result never depends on its batch or on the thread count, because every sum has one fixed order.
"""

import mmap
import threading

import numpy as np

from cpython.pythread cimport *
from cpython.time cimport PyTime_PerfCounterRaw
from libc.math cimport INFINITY, cos, sin, sqrtf
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uintptr_t
from libc.string cimport memcpy, memset

from probability cimport pack_probability
from threads cimport *
from vector cimport *

include "pool.pxi"
include "matmul.pxi"
include "softmax.pxi"
include "attention.pxi"
include "stages.pxi"

lane_count = LANES  # lets tests verify that each module was compiled with its own header
weight_offset = WEIGHT_OFFSET

cdef enum StageKind:
    MATMUL, ATTENTION, OTHER, SOFTMAX

cdef struct Layer:
    const float* attention_norm  # RMSNorm weight
    Matrix qkv_proj
    Matrix o_proj
    const float* ffn_norm  # RMSNorm weight
    Matrix gate_up_proj
    Matrix down_proj


cdef inline Py_ssize_t pad_to_block(Py_ssize_t size) noexcept nogil:
    return (size + BLOCK_SIZE - 1) // BLOCK_SIZE * BLOCK_SIZE


cdef int check_range(str name, Py_ssize_t value, Py_ssize_t minimum, Py_ssize_t maximum) except -1:
    """Raise ValueError unless `minimum` <= `value` <= `maximum`. `name` identifies the value."""
    if not minimum <= value <= maximum:
        raise ValueError(f"{name}: {value} is out of range {minimum}..{maximum}")
    return 0


cdef int check_size(str name, Py_ssize_t size, Py_ssize_t expected_size) except -1:
    """Raise ValueError unless `size` equals `expected_size`. `name` identifies the array or axis."""
    if size != expected_size:
        raise ValueError(f"{name} has size {size}; expected {expected_size}")
    return 0


cdef class Transformer:
    """One model's weights and activation buffers, and the forward pass over them.

    `with transformer:` takes a reentrant lock and keeps the pool's workers awake. Threads that share a
    Transformer must run passes only inside such a block.
    """

    cdef ThreadPool pool
    cdef PassState state
    cdef Py_ssize_t layer_count, padded_hidden_dim
    cdef Layer* layers
    cdef const float* final_norm
    cdef Matrix lm_head
    cdef dict arrays, buffers  # these own all the memory that the pointers refer to
    cdef object lock, scratch_logits
    cdef int64_t stage_nanoseconds[4]  # indexed by StageKind
    cdef int64_t stage_start_time
    cdef bint is_running  # a pass is in progress, and owns `state` and `buffers`
    cdef object __weakref__

    def __cinit__(self, shape, arrays, ThreadPool pool not None):
        cdef PassState* state = &self.state
        self.pool, self.arrays, self.buffers, self.lock = pool, dict(arrays), {}, threading.RLock()
        self.load_shape(shape)
        cdef Py_ssize_t dim = state.padded_dim, vocab_size = state.padded_vocab_size
        cdef Py_ssize_t qkv_dim = (state.head_count + 2 * state.kv_head_count) * state.padded_head_dim
        state.rope_frequencies = self.get_vector("rope_frequencies", state.head_dim // 2)
        state.embedding = self.get_matrix("embedding", vocab_size, dim)
        self.lm_head = self.get_matrix("lm_head", vocab_size, dim) if "lm_head" in arrays else state.embedding
        self.final_norm = self.get_vector("final_norm", dim)
        self.layers = <Layer*>self.reserve_buffer("layers", self.layer_count * sizeof(Layer))
        for i in range(self.layer_count):
            self.layers[i] = Layer(
                self.get_vector(f"{i}.attention_norm", dim),
                self.get_matrix(f"{i}.qkv_proj", qkv_dim, dim),
                self.get_matrix(f"{i}.o_proj", dim, state.padded_attention_dim),
                self.get_vector(f"{i}.ffn_norm", dim),
                self.get_matrix(f"{i}.gate_up_proj", 2 * self.padded_hidden_dim, dim),
                self.get_matrix(f"{i}.down_proj", dim, self.padded_hidden_dim),
            )
        self.scratch_logits = self.allocate_logits(0)

    def __enter__(self):
        self.lock.acquire()
        self.pool.__enter__()

    def __exit__(self, *_):
        self.pool.__exit__()
        self.lock.release()

    cdef int load_shape(self, shape) except -1:
        """Validate the model's dimensions in `shape`, and store them and their padded sizes."""
        cdef PassState* state = &self.state
        for name in ("layers", "hidden", "dim", "heads", "kv_heads", "head_dim", "vocab"):
            if getattr(shape, name) <= 0:
                raise ValueError(f"shape.{name}={getattr(shape, name)} must be positive")
        if shape.heads % shape.kv_heads or shape.head_dim % 2:
            raise ValueError(f"kv_heads must divide heads, and head_dim must be even, in {shape}")
        self.layer_count, self.padded_hidden_dim = shape.layers, pad_to_block(shape.hidden)
        state.dim, state.head_dim, state.vocab_size = shape.dim, shape.head_dim, shape.vocab
        state.head_count, state.kv_head_count, state.norm_eps = shape.heads, shape.kv_heads, shape.norm_eps
        state.padded_dim, state.padded_head_dim = pad_to_block(state.dim), pad_to_block(state.head_dim)
        state.padded_attention_dim = pad_to_block(state.head_count * state.head_dim)
        state.padded_vocab_size = pad_to_block(state.vocab_size)
        state.kv.pair_count = state.padded_head_dim // 2
        state.kv.page_stride = (
            self.layer_count * state.kv_head_count * CELLS_PER_PAGE * 2 * (state.kv.pair_count + 1)
        )
        return 0

    cdef const float* get_vector(self, str name, Py_ssize_t size) except NULL:
        """Return a pointer to the float32 array `name`, which must have `size` elements."""
        cdef const float[::1] values = self.arrays[name]
        check_size(name, values.shape[0], size)
        return &values[0]

    cdef Matrix get_matrix(self, str name, Py_ssize_t output_dim, Py_ssize_t input_dim) except *:
        """Return a view of the packed array `name`, which must hold `output_dim` by `input_dim` weights."""
        cdef const uint8_t[::1] packed = self.arrays[name]
        cdef Py_ssize_t panel_count = output_dim // PANEL_SIZE, block_count = input_dim // BLOCK_SIZE
        check_size(name, packed.shape[0], panel_count * block_count * sizeof(WeightBlock))
        return Matrix(<const WeightBlock*>&packed[0], panel_count, block_count)

    cdef void* reserve_buffer(self, str name, Py_ssize_t byte_count) except NULL:
        """Return the reusable buffer `name`, aligned to a cache line and grown to at least `byte_count`."""
        if len(self.buffers.get(name, ())) < byte_count + CACHE_LINE_BYTES:
            self.buffers[name] = bytearray(byte_count + CACHE_LINE_BYTES)
        cdef uintptr_t address = <uintptr_t><char*>self.buffers[name]
        return <void*>((address + CACHE_LINE_BYTES - 1) // CACHE_LINE_BYTES * CACHE_LINE_BYTES)

    def allocate_kv_cache(self, Py_ssize_t cell_count):
        """Return a KV cache for `cell_count` cells. The operating system commits only the pages written.

        It is an anonymous mmap because numpy would request huge pages, which are committed 2 MiB at a time.
        """
        cdef Py_ssize_t page_count = (cell_count + CELLS_PER_PAGE - 1) // CELLS_PER_PAGE
        byte_count = page_count * self.state.kv.page_stride * sizeof(int32_t)
        memory = mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY)
        return np.frombuffer(memory, np.int32).reshape(-1, self.state.kv.page_stride)

    def allocate_logits(self, Py_ssize_t row_count):
        """Return an uninitialised float32 array of shape [`row_count`, padded vocabulary size]."""
        return np.empty((row_count, self.state.padded_vocab_size), np.float32)

    def reserve_scratch_logits(self, Py_ssize_t row_count):
        """Return a logits array of `row_count` rows that all callers share, valid while the lock is held."""
        if len(self.scratch_logits) < row_count:
            self.scratch_logits = self.allocate_logits(row_count)
        return self.scratch_logits[:row_count]

    def run_pass(
        self,
        int32_t[:, ::1] kv_cache not None,
        const int32_t[::1] parents not None,
        const int32_t[::1] depths not None,
        const int32_t[::1] tokens not None,
        const int32_t[::1] cells not None,
        const int32_t[::1] output_rows not None,
        float[:, ::1] logits not None,
        poll=None,
    ):
        """Run one forward pass, which writes each row's keys and values to its cell.

        Args:
            kv_cache: An array from `allocate_kv_cache`.
            parents: The parent of every cell, including those in `cells`, or -1 for a root.
            depths: The position of every cell in its sequence.
            tokens: The token of each row.
            cells: The cell of each row.
            output_rows: The rows for which to compute logits.
            logits: Receives them, as [len(output_rows), padded vocabulary size].
            poll: Called after each layer. It may raise an exception to abort the pass.
        """
        cdef PassState* state = &self.state
        cdef Py_ssize_t i, attended_count, output_count = output_rows.shape[0]
        if self.is_running:
            raise RuntimeError("the model cannot be used from inside one of its own passes")
        state.row_count, state.cell_count = tokens.shape[0], parents.shape[0]
        check_size("a row of kv_cache", kv_cache.shape[1], state.kv.page_stride)
        check_range("len(parents)", state.cell_count, 1, kv_cache.shape[0] * CELLS_PER_PAGE)
        check_size("depths", depths.shape[0], state.cell_count)
        check_size("cells", cells.shape[0], state.row_count)
        check_size("a row of logits", logits.shape[1], state.padded_vocab_size)
        check_range("len(output_rows)", output_count, 0, min(state.row_count, logits.shape[0]))
        for i in range(output_count):
            check_range("output_rows", output_rows[i], 0, state.row_count - 1)
        if state.row_count == 0:
            raise ValueError("tokens is empty")
        state.tokens, state.cells, state.depths = &tokens[0], &cells[0], &depths[0]
        attended_count = self.validate_rows(&parents[0])
        cdef const int32_t* output_indices = &output_rows[0] if output_count else NULL
        with self.pool:
            self.reserve_activations(min(attended_count, state.cell_count) + 2 * ACCUMULATOR_COUNT)
            self.build_attention_masks(&parents[0])
            self.is_running = True
            try:
                with nogil:
                    self.run_layers(&kv_cache[0, 0], poll)
                    if output_count:
                        self.compute_logits(output_indices, output_count, &logits[0, 0])
            finally:
                self.is_running = False

    cdef Py_ssize_t validate_rows(self, const int32_t* parents) except -1:
        """Validate each row's token, cell and ancestors, and return the sum of the rows' sequence lengths."""
        cdef PassState* state = &self.state
        cdef Py_ssize_t row, cell, parent, total_length = 0
        for row in range(state.row_count):
            if not 0 <= state.tokens[row] < state.vocab_size:  # the message omits the token, which is text
                raise ValueError(f"tokens[{row}] is out of range 0..{state.vocab_size - 1}")
            cell = state.cells[row]
            check_range("cells", cell, 0, state.cell_count - 1)
            while cell >= 0:
                parent = parents[cell]
                check_range("parents", parent, -1, state.cell_count - 1)
                if state.depths[cell] != (state.depths[parent] + 1 if parent >= 0 else 0):
                    raise ValueError(f"depths[{cell}]={state.depths[cell]} contradicts parents[{cell}]")
                cell = parent
            total_length += state.depths[state.cells[row]] + 1
        return total_length

    cdef int reserve_activations(self, Py_ssize_t mask_stride) except -1:
        """Size the buffers for the current batch, whose attention masks have up to `mask_stride` entries."""
        cdef PassState* state = &self.state
        cdef Py_ssize_t column_bytes = state.row_count * sizeof(float)  # one 32-bit element for every row
        cdef Py_ssize_t block_bytes = state.row_count * sizeof(InputBlock)  # one block for every row
        cdef Py_ssize_t head_dim = state.padded_head_dim
        cdef Py_ssize_t attention_scratch = (LANES + ACCUMULATOR_COUNT) * head_dim + 2 * mask_stride * LANES
        state.mask_stride = mask_stride
        state.scratch_stride = pad_to_block(max(2 * state.row_count * PANEL_SIZE, attention_scratch))
        state.scratch = <float*>self.reserve_buffer(
            "scratch", self.pool.thread_count * state.scratch_stride * sizeof(float)
        )
        state.residual = <float*>self.reserve_buffer("residual", column_bytes * state.padded_dim)
        state.rope_table = <float*>self.reserve_buffer("rope_table", column_bytes * 2 * head_dim)
        state.qkv = <float*>self.reserve_buffer(
            "qkv", column_bytes * (state.head_count + 2 * state.kv_head_count) * head_dim
        )
        state.queries = <int32_t*>self.reserve_buffer(
            "queries", column_bytes * state.head_count * (state.kv.pair_count + 1)
        )
        state.attention_output = <float*>self.reserve_buffer(
            "attention_output", column_bytes * state.padded_attention_dim
        )
        state.matmul_inputs = <InputBlock*>self.reserve_buffer(
            "matmul_inputs", block_bytes * max(state.padded_dim, state.padded_attention_dim) // BLOCK_SIZE
        )
        state.swiglu_output = <InputBlock*>self.reserve_buffer(
            "swiglu_output", block_bytes * self.padded_hidden_dim // BLOCK_SIZE
        )
        return 0

    cdef int build_attention_masks(self, const int32_t* parents) except -1:
        """Divide the batch's queries into groups of LANES, and build each group's mask from `parents`."""
        cdef PassState* state = &self.state
        cdef int gqa_group_size = state.head_count // state.kv_head_count
        cdef int query_count = state.row_count * gqa_group_size  # for each KV head
        cdef int group, group_count = (query_count + LANES - 1) // LANES
        state.query_group_count = group_count
        state.masks = <MaskEntry*>self.reserve_buffer(
            "masks", group_count * state.mask_stride * sizeof(MaskEntry)
        )
        state.mask_lengths = <int32_t*>self.reserve_buffer("mask_lengths", group_count * sizeof(int32_t))
        cdef void* mask_indices = self.reserve_buffer("mask_indices", state.cell_count * sizeof(int32_t))
        for group in range(group_count):
            state.mask_lengths[group] = build_attention_mask(
                state.cells, parents, state.depths,
                group * LANES, min(<int>LANES, query_count - group * LANES), gqa_group_size,
                <int32_t*>mask_indices, state.masks + group * state.mask_stride,
            )
        return 0

    cdef int run_layers(self, int32_t* kv_cache, object poll) except -1 nogil:
        """Embed the batch's tokens and run every layer, calling `poll` after each."""
        cdef PassState* state = &self.state
        cdef Layer* layer
        cdef Matrix next_matrix
        cdef Py_ssize_t i
        self.stage_start_time = PyTime_PerfCounterRaw()
        state.output_rows, state.matmul.row_count, state.outputs = NULL, state.row_count, state.qkv
        state.output_stride = (state.head_count + 2 * state.kv_head_count) * state.padded_head_dim
        self.run_stage(embed_token, state.row_count, OTHER)
        for i in range(self.layer_count):
            layer = &self.layers[i]
            next_matrix = self.layers[i + 1].qkv_proj if i + 1 < self.layer_count else self.lm_head
            state.kv.base = kv_cache + i * (state.kv.page_stride // self.layer_count)

            # Attention.
            self.run_rms_norm(layer.attention_norm)
            self.run_matmul(multiply_and_store, state.matmul_inputs, layer.qkv_proj, layer.o_proj)
            self.run_stage(rotate_and_store_qkv, state.row_count, OTHER)
            self.run_stage(compute_attention, state.kv_head_count * state.query_group_count, ATTENTION)
            self.run_stage(quantize_attention_output, state.row_count, OTHER)
            self.run_matmul(multiply_and_add, state.matmul_inputs, layer.o_proj, layer.gate_up_proj)

            # Feed-forward.
            self.run_rms_norm(layer.ffn_norm)
            self.run_matmul(
                multiply_and_swiglu, state.matmul_inputs, layer.gate_up_proj, layer.down_proj,
                panels_per_task=2,
            )
            self.run_matmul(multiply_and_add, state.swiglu_output, layer.down_proj, next_matrix)
            if poll is not None:
                with gil:
                    poll()
        return 0

    cdef void compute_logits(
        self, const int32_t* output_rows, Py_ssize_t output_count, float* logits
    ) noexcept nogil:
        """Apply the final RMSNorm and the LM head to `output_rows`. The padding of `logits` gets -inf."""
        cdef PassState* state = &self.state
        cdef Py_ssize_t row, token
        state.output_rows, state.matmul.row_count = output_rows, output_count
        state.outputs, state.output_stride = logits, state.padded_vocab_size
        self.run_rms_norm(self.final_norm)
        self.run_matmul(multiply_and_store, state.matmul_inputs, self.lm_head, self.layers[0].qkv_proj)
        for row in range(output_count):
            for token in range(state.vocab_size, state.padded_vocab_size):
                logits[row * state.padded_vocab_size + token] = -INFINITY

    cdef void run_rms_norm(self, const float* weight) noexcept nogil:
        self.state.norm_weight = weight
        self.run_stage(apply_rms_norm, self.state.matmul.row_count, OTHER)

    cdef void run_matmul(
        self, Task task, const InputBlock* inputs, Matrix matrix, Matrix next_matrix, int panels_per_task=1
    ) noexcept nogil:
        """Multiply `inputs` by `matrix`, running `task` over its panels. `next_matrix` is only prefetched."""
        self.state.matmul = Matmul(
            matrix, next_matrix, inputs, self.state.matmul.row_count, self.pool.thread_count
        )
        self.run_stage(task, matrix.panel_count // panels_per_task, MATMUL)

    cdef void run_stage(self, Task task, Py_ssize_t task_count, StageKind kind) noexcept nogil:
        self.pool.run_tasks(task, &self.state, <int>task_count)
        self.record_stage_time(kind)

    cdef void record_stage_time(self, StageKind kind) noexcept nogil:
        cdef int64_t now = PyTime_PerfCounterRaw()
        self.stage_nanoseconds[<int>kind] += now - self.stage_start_time
        self.stage_start_time = now

    def compute_softmax(
        self, const float[:, ::1] logits not None, const int32_t[::1] token_order not None,
        const float[::1] token_mask not None,
    ):
        """Return (packed probabilities, masked sum) for each row of `logits`.

        The probabilities are permuted into `token_order`, in the format of probability.pxd. The masked sum
        is the total probability of the tokens for which `token_mask` is 1.
        """
        cdef Py_ssize_t i, row_count = logits.shape[0], width = self.state.padded_vocab_size
        cdef unsigned max_token = 0
        cdef uint16_t[::1] output
        if row_count == 0:
            raise ValueError("logits has no rows")
        check_size("a row of logits", logits.shape[1], width)
        check_size("token_mask", token_mask.shape[0], width)
        check_size("token_order", token_order.shape[0], self.state.vocab_size)
        for i in range(token_order.shape[0]):
            max_token = max(max_token, <unsigned>token_order[i])
        check_range("token_order", max_token, 0, width - 1)
        cdef SoftmaxJob job = SoftmaxJob(
            &logits[0, 0], width, self.state.vocab_size, &token_order[0], &token_mask[0],
            <float*>self.reserve_buffer("exponentials", self.pool.thread_count * 2 * width * sizeof(float)),
            <uint16_t**>self.reserve_buffer("softmax_outputs", row_count * sizeof(void*)),
            <double*>self.reserve_buffer("masked_sums", row_count * sizeof(double)),
        )
        outputs = [np.empty(self.state.vocab_size, np.uint16) for _ in range(row_count)]
        for i, output in enumerate(outputs):
            job.outputs[i] = &output[0]
        with self.pool, nogil:
            self.stage_start_time = PyTime_PerfCounterRaw()
            self.pool.run_tasks(compute_softmax_row, &job, <int>row_count)
            self.record_stage_time(SOFTMAX)
        return [(outputs[i], job.masked_sums[i]) for i in range(row_count)]

    def get_stage_seconds(self):
        """Return the cumulative seconds spent in each kind of stage. "products" is the matmuls."""
        names = ("products", "attention", "other", "softmax")  # in the order of StageKind
        return {name: self.stage_nanoseconds[i] / 1e9 for i, name in enumerate(names)}

    def read_memory(self, const uint8_t[::1] memory not None):
        """Read `memory` on all threads and discard it, so that the caller can measure memory bandwidth."""
        cdef ReadJob job
        job.memory = &memory[0] if memory.shape[0] else NULL
        with self.pool, nogil:
            self.pool.run_tasks(read_chunk, &job, <int>(memory.shape[0] // READ_CHUNK_BYTES))


cdef enum:
    READ_CHUNK_BYTES = 1 << 15

cdef struct ReadJob:
    const uint8_t* memory
    uint8_t checksum  # prevents the compiler from eliminating the reads


cdef void read_chunk(void* job, int index, int thread) noexcept nogil:
    """Read one byte from each cache line of chunk `index` of the ReadJob at `job`."""
    cdef const uint8_t* memory = (<ReadJob*>job).memory + <Py_ssize_t>index * READ_CHUNK_BYTES
    cdef uint8_t checksum = 0
    cdef int line
    for line in range(READ_CHUNK_BYTES // CACHE_LINE_BYTES):
        prefetch(memory + line * CACHE_LINE_BYTES + READ_CHUNK_BYTES // 2)
        checksum ^= memory[line * CACHE_LINE_BYTES]
    if index == 0:
        (<ReadJob*>job).checksum = checksum
