# Tree attention: each row attends to its own cell and to that cell's ancestors.
#
# Each SIMD lane is one query. A query group is LANES consecutive (row, head) pairs that share a KV head. The
# group reads each cell that any of its queries attends to once, parents before children, and a mask gives the
# cell a weight of exactly 0 in the other lanes. So every lane sums its own ancestors in order, independently
# of the other lanes.
#
# Each query, key and value is stored as a quantized head: `pair_count` pairs of int16, then a float32 scale.
# int16 is as small as float16, but multiplies twice as fast as float32 and needs no conversion after loading.

cdef enum:
    ACCUMULATOR_COUNT = 8  # independent sums: enough to hide the latency of a multiply-add
    UNROLL_FACTOR = 4  # of the loop over a key's pairs
    CELLS_PER_PAGE = 16  # a page stores these cells contiguously for each layer, so that reads are sequential
    QUANTIZED_NORM = 32_000  # a quantized head's L2 norm; after rounding, a dot product is under 2 ** 31

cdef struct MaskEntry:  # a query group's attention mask is an array of these
    int32_t cell
    int32_t lane_mask  # bit i is set if the query in lane i attends to `cell`

cdef struct KVView:  # the keys and values of one KV head of one layer, for all cells
    int32_t* base  # the key of cell 0, followed by its value
    Py_ssize_t pair_count  # int16 pairs in a head
    Py_ssize_t page_stride  # in int32 elements


cdef inline int32_t* get_key(KVView kv, unsigned cell) noexcept nogil:
    return kv.base + cell // CELLS_PER_PAGE * kv.page_stride + cell % CELLS_PER_PAGE * 2 * (kv.pair_count + 1)


cdef inline int32_t* get_value(KVView kv, unsigned cell) noexcept nogil:
    return get_key(kv, cell) + kv.pair_count + 1


cdef inline float get_head_scale(const int32_t* head, Py_ssize_t pair_count) noexcept nogil:
    cdef float scale
    memcpy(&scale, head + pair_count, sizeof(float))
    return scale


cdef void quantize_head(float* x, Py_ssize_t pair_count, int32_t* head) noexcept nogil:
    """Quantize the 2 * `pair_count` floats at `x` into `head`, with an L2 norm of QUANTIZED_NORM.

    `x` is first clamped in place to finite values, since a masked weight of 0 would not cancel NaN.
    """
    cdef FloatVector values, squares = vsplat(0)
    cdef Py_ssize_t i
    for i in range(2 * pair_count // LANES):
        values = vmin(vmax(vload(x + i * LANES), vsplat(-1e6)), vsplat(1e6))
        vstore(x + i * LANES, values)
        squares = vfma(values, values, squares)
    cdef float scale = max(sqrtf(vreduce_add(squares)), <float>1e-10) / <int>QUANTIZED_NORM
    for i in range(2 * pair_count // LANES):
        vstore_int16(<int16_t*>head + i * LANES, vround(vmul(vload(x + i * LANES), vsplat(1 / scale))))
    memcpy(head + pair_count, &scale, sizeof(float))


cdef int build_attention_mask(
    const int32_t* cells, const int32_t* parents, const int32_t* depths, int first_query, int query_count,
    int gqa_group_size, int32_t* mask_indices, MaskEntry* mask,
) noexcept nogil:
    """Fill `mask` with the cells that `query_count` queries from `first_query` attend to; return its length.

    The length is padded to a multiple of 2 * ACCUMULATOR_COUNT with fully masked entries. Query q belongs to
    row q // `gqa_group_size`. `mask_indices` maps each cell to its index in `mask`. The two form a sparse
    set, so `mask_indices` needs no initialisation.
    """
    cdef int lane, cell, ancestor, index, length = 0
    for lane in range(query_count):
        # Find the nearest ancestor that is already in the mask.
        ancestor = cells[(first_query + lane) // gqa_group_size]
        while ancestor >= 0 and not (
            0 <= mask_indices[ancestor] < length and mask[mask_indices[ancestor]].cell == ancestor
        ):
            ancestor = parents[ancestor]
        # Append the cells below it, parents first.
        cell = cells[(first_query + lane) // gqa_group_size]
        length += depths[cell] - (depths[ancestor] if ancestor >= 0 else -1)
        index = length
        while cell != ancestor:
            index -= 1
            mask_indices[cell] = index
            mask[index] = MaskEntry(cell, 1 << lane)
            cell = parents[cell]
        # Add this lane to the existing entries.
        while cell >= 0:
            mask[mask_indices[cell]].lane_mask |= 1 << lane
            cell = parents[cell]
    while length % (2 * ACCUMULATOR_COUNT):
        mask[length] = MaskEntry(mask[0].cell, 0)
        length += 1
    return length


cdef void compute_attention_scores(
    KVView kv, const MaskEntry* mask, int mask_length, const int32_t* queries, const float* query_scales,
    float* scores,
) noexcept nogil:
    """Write the dot product of each query with the key of each cell in `mask` to `scores`.

    `queries` is [pair_count, LANES], `query_scales` is [LANES], and `scores` is [mask_length, LANES].
    """
    cdef const int32_t* keys[ACCUMULATOR_COUNT]
    cdef IntVector dots[ACCUMULATOR_COUNT]
    cdef IntVector query
    cdef FloatVector scale
    cdef Py_ssize_t chunk, start, step, j, i
    for chunk in range(mask_length // ACCUMULATOR_COUNT):
        start = chunk * ACCUMULATOR_COUNT
        # Prefetch keys and values two chunks ahead.
        for j in range(
            start + 2 * ACCUMULATOR_COUNT if chunk else 0, min(start + 3 * ACCUMULATOR_COUNT, mask_length)
        ):
            prefetch_range(get_key(kv, mask[j].cell), 2 * (kv.pair_count + 1) * sizeof(int32_t))
        for j in range(ACCUMULATOR_COUNT):
            keys[j], dots[j] = get_key(kv, mask[start + j].cell), vsplat_int32(0)
        for step in range(kv.pair_count // UNROLL_FACTOR):
            for i in range(UNROLL_FACTOR):
                query = vload_int32(queries + (step * UNROLL_FACTOR + i) * LANES)
                for j in range(ACCUMULATOR_COUNT):
                    dots[j] = vdot_int16(dots[j], query, keys[j] + step * UNROLL_FACTOR + i)
        for j in range(ACCUMULATOR_COUNT):
            scale = vmul(vload(query_scales), vsplat(get_head_scale(keys[j], kv.pair_count)))
            vstore(scores + (start + j) * LANES, vmul(vconvert_to_float(dots[j]), scale))


cdef void compute_attention_weights(
    KVView kv, const MaskEntry* mask, int mask_length, int query_count, float* scores, int16_t* weights,
    float* output_scales,
) noexcept nogil:
    """Quantize the masked softmax of `scores`, times each value's scale, into `weights`.

    `scores` (which is overwritten) and `weights` are [mask_length, LANES]. `output_scales` receives each
    lane's dequantization scale. A lane's weights sum to QUANTIZED_NORM, and rounding at most doubles each,
    so its weighted sums of values fit in int32.
    """
    cdef FloatVector values, maximum = vsplat(-INFINITY), total = vsplat(0), scaled_total = vsplat(0)
    cdef Py_ssize_t j, lane
    for j in range(mask_length):
        if mask[j].lane_mask != (1 << query_count) - 1:  # some queries do not attend to this cell
            for lane in range(query_count):
                if not mask[j].lane_mask >> lane & 1:
                    scores[j * LANES + lane] = -INFINITY
        maximum = vmax(vload(scores + j * LANES), maximum)
    for j in range(mask_length):
        values = vexp(vsub(vload(scores + j * LANES), maximum))
        total = vadd(total, values)
        values = vmul(values, vsplat(get_head_scale(get_value(kv, mask[j].cell), kv.pair_count)))
        scaled_total = vadd(scaled_total, values)
        vstore(scores + j * LANES, values)
    cdef FloatVector multiplier = vdiv(vsplat(QUANTIZED_NORM), scaled_total)
    for j in range(mask_length):
        vstore_int16(weights + j * LANES, vround(vmul(vload(scores + j * LANES), multiplier)))
    vstore(output_scales, vdiv(vsplat(1), vmul(multiplier, total)))


cdef void sum_weighted_values(
    KVView kv, const MaskEntry* mask, int mask_length, const int16_t* weights, int32_t* sums,
    int32_t* zipped_values,
) noexcept nogil:
    """Write the sum of the values of the cells in `mask`, weighted by `weights`, to `sums`.

    `sums` is [padded_head_dim, LANES]. Each dot product takes two cells, whose values are interleaved in
    the scratch buffer `zipped_values`, [padded_head_dim / LANES, ACCUMULATOR_COUNT, LANES].
    """
    cdef Py_ssize_t chunk, index, j, i, lane, vector_count = 2 * kv.pair_count // LANES
    cdef const int16_t* first_value
    cdef const int16_t* second_value
    cdef IntVector zipped_weights[ACCUMULATOR_COUNT]
    cdef IntVector total
    memset(sums, 0, vector_count * LANES * LANES * sizeof(int32_t))
    for chunk in range(mask_length // (2 * ACCUMULATOR_COUNT)):
        for j in range(ACCUMULATOR_COUNT):
            index = 2 * (chunk * ACCUMULATOR_COUNT + j)
            first_value = <int16_t*>get_value(kv, mask[index].cell)
            second_value = <int16_t*>get_value(kv, mask[index + 1].cell)
            for i in range(vector_count):
                vstore_int32(
                    zipped_values + (i * ACCUMULATOR_COUNT + j) * LANES,
                    vzip_int16(first_value + i * LANES, second_value + i * LANES),
                )
        for j in range(ACCUMULATOR_COUNT):
            index = 2 * (chunk * ACCUMULATOR_COUNT + j)
            zipped_weights[j] = vzip_int16(weights + index * LANES, weights + (index + 1) * LANES)
        for i in range(vector_count):
            for lane in range(LANES):
                total = vload_int32(sums + (i * LANES + lane) * LANES)
                for j in range(ACCUMULATOR_COUNT):
                    total = vdot_int16(
                        total, zipped_weights[j], zipped_values + (i * ACCUMULATOR_COUNT + j) * LANES + lane
                    )
                vstore_int32(sums + (i * LANES + lane) * LANES, total)
