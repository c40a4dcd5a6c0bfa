# The stages of a forward pass. Each is a thread pool Task, whose `job` is the PassState and whose index is a
# row, a panel or a query group. A padded dimension is extended with zeros to a multiple of BLOCK_SIZE.

cdef struct PassState:
    # The model.
    Py_ssize_t dim, head_count, kv_head_count, head_dim, vocab_size
    Py_ssize_t padded_dim, padded_head_dim
    Py_ssize_t padded_attention_dim  # head_count * head_dim, padded
    Py_ssize_t padded_vocab_size
    float norm_eps
    const float* rope_frequencies  # [head_dim / 2]
    Matrix embedding

    # The batch.
    Py_ssize_t row_count, cell_count
    const int32_t* tokens  # [row_count]
    const int32_t* cells  # [row_count]
    const int32_t* depths  # [cell_count]
    Py_ssize_t query_group_count, mask_stride
    MaskEntry* masks  # [query_group_count, mask_stride]
    int32_t* mask_lengths  # [query_group_count]

    # The arguments of the current stage.
    Matmul matmul
    const float* norm_weight  # [padded_dim]
    const int32_t* output_rows  # [matmul.row_count]: the rows that RMSNorm reads, or NULL for all rows
    float* outputs  # [matmul.row_count, output_stride]: the destination of `multiply_and_store`
    Py_ssize_t output_stride
    KVView kv  # the current layer's first KV head

    # Activations.
    float* residual  # [row_count, padded_dim]
    float* rope_table  # [row_count, 2, padded_head_dim]: cosines, then sines (negated at even indices)
    float* qkv  # [row_count, head_count + 2 * kv_head_count, padded_head_dim]
    int32_t* queries  # [row_count, head_count] quantized heads
    float* attention_output  # [row_count, padded_attention_dim]
    InputBlock* matmul_inputs  # the input of every matmul except down_proj
    InputBlock* swiglu_output  # the input of down_proj
    float* scratch  # [threads, scratch_stride]
    Py_ssize_t scratch_stride


cdef void embed_token(void* job, int row, int thread) noexcept nogil:
    """Initialise `row`: set its residual to its token's embedding, and compute its RoPE table."""
    cdef PassState* state = <PassState*>job
    cdef float* cosines = state.rope_table + row * 2 * state.padded_head_dim
    cdef float* sines = cosines + state.padded_head_dim
    cdef double angle
    cdef Py_ssize_t pair
    dequantize_row(state.embedding, state.tokens[row], state.residual + row * state.padded_dim)
    for pair in range(state.padded_head_dim // 2):
        if 2 * pair < state.head_dim:
            angle = state.depths[state.cells[row]] * <double>state.rope_frequencies[pair]
        else:
            angle = 0
        cosines[2 * pair] = cosines[2 * pair + 1] = <float>cos(angle)
        sines[2 * pair + 1] = <float>sin(angle)
        sines[2 * pair] = -sines[2 * pair + 1]
    cdef Py_ssize_t width = state.padded_attention_dim
    memset(state.attention_output + row * width, 0, width * sizeof(float))  # no stage writes its padding


cdef void apply_rms_norm(void* job, int row, int thread) noexcept nogil:
    """Apply RMSNorm to the residual of `row`, and quantize the result into `matmul_inputs`."""
    cdef PassState* state = <PassState*>job
    cdef Py_ssize_t source_row = state.output_rows[row] if state.output_rows else row
    cdef const float* x = state.residual + source_row * state.padded_dim
    cdef float normalized[BLOCK_SIZE]
    cdef FloatVector squares = vsplat(0)
    cdef Py_ssize_t block, i, offset
    for i in range(state.padded_dim // LANES):
        squares = vfma(vload(x + i * LANES), vload(x + i * LANES), squares)
    cdef FloatVector scale = vsplat(1 / sqrtf(vreduce_add(squares) / state.dim + state.norm_eps))
    for block in range(state.padded_dim // BLOCK_SIZE):
        for i in range(BLOCK_SIZE // LANES):
            offset = block * BLOCK_SIZE + i * LANES
            vstore(
                normalized + i * LANES,
                vmul(vmul(vload(x + offset), scale), vload(state.norm_weight + offset)),
            )
        quantize_block(normalized, state.matmul_inputs + block * state.matmul.row_count + row)


cdef void multiply_and_store(void* job, int panel, int thread) noexcept nogil:
    """Compute one `panel` of the current matmul, and copy it to `outputs`."""
    cdef PassState* state = <PassState*>job
    cdef float* result = state.scratch + thread * state.scratch_stride
    cdef Py_ssize_t row
    multiply_panel(&state.matmul, panel, thread, result)
    for row in range(state.matmul.row_count):
        memcpy(
            state.outputs + row * state.output_stride + panel * PANEL_SIZE,
            result + row * PANEL_SIZE,
            PANEL_SIZE * sizeof(float),
        )


cdef inline KVView get_kv_view(PassState* state, Py_ssize_t kv_head) noexcept nogil:
    return KVView(
        state.kv.base + kv_head * CELLS_PER_PAGE * 2 * (state.kv.pair_count + 1),
        state.kv.pair_count,
        state.kv.page_stride,
    )


cdef void rotate_and_store_qkv(void* job, int row, int thread) noexcept nogil:
    """Apply RoPE to the queries and keys of `row`, then quantize its queries, keys and values.

    The queries go to `queries`, and the keys and values to the row's cell.
    """
    cdef PassState* state = <PassState*>job
    cdef Py_ssize_t head, i, pair_count = state.kv.pair_count
    cdef float* x = state.qkv + row * (state.head_count + 2 * state.kv_head_count) * state.padded_head_dim
    cdef const float* cosines
    cdef FloatVector values
    for head in range(state.head_count + state.kv_head_count):
        for i in range(state.padded_head_dim // LANES):
            values = vload(x + head * state.padded_head_dim + i * LANES)
            cosines = state.rope_table + row * 2 * state.padded_head_dim + i * LANES
            values = vfma(
                vswap_pairs(values), vload(cosines + state.padded_head_dim), vmul(values, vload(cosines))
            )
            vstore(x + head * state.padded_head_dim + i * LANES, values)
    for head in range(state.head_count):
        quantize_head(
            x + head * state.padded_head_dim,
            pair_count,
            state.queries + (row * state.head_count + head) * (pair_count + 1),
        )
    x += state.head_count * state.padded_head_dim
    for head in range(state.kv_head_count):
        quantize_head(
            x + head * state.padded_head_dim, pair_count, get_key(get_kv_view(state, head), state.cells[row])
        )
        quantize_head(
            x + (state.kv_head_count + head) * state.padded_head_dim,
            pair_count,
            get_value(get_kv_view(state, head), state.cells[row]),
        )


cdef void compute_attention(void* job, int index, int thread) noexcept nogil:
    """Compute `attention_output` for one query group and one KV head, which `index` identifies."""
    cdef PassState* state = <PassState*>job
    cdef Py_ssize_t kv_head = index // state.query_group_count, group = index % state.query_group_count
    cdef Py_ssize_t gqa_group_size = state.head_count // state.kv_head_count
    cdef int query_count = <int>min(<Py_ssize_t>LANES, state.row_count * gqa_group_size - group * LANES)
    cdef int mask_length = state.mask_lengths[group]
    cdef const MaskEntry* mask = state.masks + group * state.mask_stride
    cdef KVView kv = get_kv_view(state, kv_head)
    # `transposed` is [padded_head_dim, LANES]. It holds the queries, and later the weighted sums of values.
    cdef int32_t* transposed = <int32_t*>(state.scratch + thread * state.scratch_stride)
    cdef int32_t* zipped_values = transposed + state.padded_head_dim * LANES
    cdef float* scores = <float*>(zipped_values + state.padded_head_dim * ACCUMULATOR_COUNT)
    cdef int16_t* weights = <int16_t*>(scores + mask_length * LANES)
    cdef float scales[LANES]  # of the queries, and later of the outputs
    cdef float* outputs[LANES]
    cdef const int32_t* query
    cdef Py_ssize_t lane, query_index, row, head, i
    for lane in range(LANES):
        query_index = group * LANES + min(lane, query_count - 1)  # unused lanes repeat the last query
        row, head = query_index // gqa_group_size, kv_head * gqa_group_size + query_index % gqa_group_size
        query = state.queries + (row * state.head_count + head) * (kv.pair_count + 1)
        outputs[lane] = state.attention_output + row * state.padded_attention_dim + head * state.head_dim
        scales[lane] = get_head_scale(query, kv.pair_count) / sqrtf(state.head_dim)
        for i in range(kv.pair_count):
            transposed[i * LANES + lane] = query[i]
    compute_attention_scores(kv, mask, mask_length, transposed, scales, scores)
    compute_attention_weights(kv, mask, mask_length, query_count, scores, weights, scales)
    sum_weighted_values(kv, mask, mask_length, weights, transposed, zipped_values)
    for lane in range(query_count):
        for i in range(state.head_dim):
            outputs[lane][i] = transposed[i * LANES + lane] * scales[lane]


cdef void quantize_attention_output(void* job, int row, int thread) noexcept nogil:
    cdef PassState* state = <PassState*>job
    cdef Py_ssize_t block
    for block in range(state.padded_attention_dim // BLOCK_SIZE):
        quantize_block(
            state.attention_output + row * state.padded_attention_dim + block * BLOCK_SIZE,
            state.matmul_inputs + block * state.row_count + row,
        )


cdef void multiply_and_add(void* job, int panel, int thread) noexcept nogil:
    """Compute one `panel` of the current matmul, and add it to the residual."""
    cdef PassState* state = <PassState*>job
    cdef float* result = state.scratch + thread * state.scratch_stride
    cdef float* x
    cdef Py_ssize_t row, i
    for row in range(state.row_count):
        prefetch_range(
            state.residual + row * state.padded_dim + panel * PANEL_SIZE, PANEL_SIZE * sizeof(float)
        )
    multiply_panel(&state.matmul, panel, thread, result)
    for row in range(state.row_count):
        for i in range(PANEL_SIZE // LANES):
            x = state.residual + row * state.padded_dim + panel * PANEL_SIZE + i * LANES
            vstore(x, vadd(vload(x), vload(result + row * PANEL_SIZE + i * LANES)))


cdef void multiply_and_swiglu(void* job, int block, int thread) noexcept nogil:
    """Compute one `block` of silu(gate) * up, and quantize it into `swiglu_output`.

    The panels of gate_up_proj alternate: panel 2 * `block` is the gate, and the next is the up projection.
    """
    cdef PassState* state = <PassState*>job
    cdef float* gate = state.scratch + thread * state.scratch_stride
    cdef float* up = gate + state.row_count * PANEL_SIZE
    cdef FloatVector values
    cdef Py_ssize_t row, i
    multiply_panel(&state.matmul, 2 * block, thread, gate)
    multiply_panel(&state.matmul, 2 * block + 1, thread, up)
    for i in range(state.row_count * PANEL_SIZE // LANES):
        values = vload(gate + i * LANES)
        values = vdiv(values, vadd(vsplat(1), vexp(vsub(vsplat(0), values))))
        vstore(gate + i * LANES, vmul(values, vload(up + i * LANES)))
    for row in range(state.row_count):
        quantize_block(gate + row * PANEL_SIZE, state.swiglu_output + block * state.row_count + row)
