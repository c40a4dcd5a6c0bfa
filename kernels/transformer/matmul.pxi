# Matrix multiplication of int8 weights by int8 activations, each with a scale per block of 32 inputs.

cdef enum:
    BLOCK_SIZE = 32  # inputs that share a quantization scale
    PANEL_SIZE = 32  # outputs that are stored together, and computed by one task
    STEPS_PER_BLOCK = 8  # a step is one `vdot_int8`, which takes four inputs
    CACHE_LINE_BYTES = 64

cdef struct WeightBlock:  # one block of one panel; predictor/engine/packing.py writes this layout
    uint16_t scales[PANEL_SIZE]  # float16
    uint8_t values[STEPS_PER_BLOCK][PANEL_SIZE][4]  # each weight plus WEIGHT_OFFSET

cdef struct InputBlock:  # one block of one row's quantized activations
    int8_t values[BLOCK_SIZE]
    float scale
    int32_t offset_correction  # the initial value of an accumulator, which cancels WEIGHT_OFFSET
    int16_t scale_factors[2]  # with INT16_ACCUMULATORS, accumulator i has the scale scale * scale_factors[i]

cdef struct Matrix:
    const WeightBlock* weights  # [panel_count, block_count]
    Py_ssize_t panel_count, block_count

cdef struct Matmul:
    Matrix matrix
    Matrix next_matrix  # the weights of the next matmul, for prefetching
    const InputBlock* inputs  # [block_count, row_count]
    Py_ssize_t row_count
    Py_ssize_t thread_count


cdef inline const WeightBlock* get_panel(Matrix matrix, Py_ssize_t panel) noexcept nogil:
    return matrix.weights + panel * matrix.block_count


cdef inline void prefetch_range(const void* memory, Py_ssize_t byte_count) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((byte_count + CACHE_LINE_BYTES - 1) // CACHE_LINE_BYTES):
        prefetch(<const char*>memory + line * CACHE_LINE_BYTES)


cdef inline FloatVector vabs(FloatVector x) noexcept nogil:
    return vmax(x, vsub(vsplat(0), x))


cdef inline void quantize_block(const float* x, InputBlock* output) noexcept nogil:
    """Quantize the BLOCK_SIZE activations at `x` into `output`.

    It uses absmax quantization to -127..127, unless the instruction set has INT16_ACCUMULATORS.
    """
    cdef FloatVector values, max_magnitudes = vsplat(0), total = vsplat(0)
    cdef int i
    if INT16_ACCUMULATORS:
        quantize_block_for_int16(x, output)
        return
    for i in range(BLOCK_SIZE // LANES):
        max_magnitudes = vmax(vabs(vload(x + i * LANES)), max_magnitudes)
    cdef float max_magnitude = max(vreduce_max(max_magnitudes), <float>1e-30)
    for i in range(BLOCK_SIZE // LANES):
        values = vround(vmul(vload(x + i * LANES), vsplat(127 / max_magnitude)))
        vstore_int8(&output.values[i * LANES], values)
        total = vadd(total, values)
    output.scale = max_magnitude / 127
    output.offset_correction = <int32_t>(vreduce_add(total) * -<int>WEIGHT_OFFSET)


cdef enum:  # The two norm limits apply before rounding, which adds at most 0.5 to each magnitude.
    MAX_PAIR_L1_NORM = 127  # of the two activations that one step adds to one accumulator
    MAX_GROUP_L1_NORM = 250  # of all 16 activations of one accumulator
    MAX_SCALE_FACTOR = 1 << 14


cdef inline FloatVector sum_by_accumulator(FloatVector x) noexcept nogil:
    """Return, in each lane, the sum of the lanes of `x` that go to the same int16 accumulator.

    Lanes 0, 1, 4 and 5 go to the low accumulator, and lanes 2, 3, 6 and 7 to the high one.
    """
    x = vadd(x, vswap_pairs(x))
    return vadd(x, vswap_halves(x))


cdef inline void quantize_block_for_int16(const float* x, InputBlock* output) noexcept nogil:
    """Quantize the BLOCK_SIZE activations at `x` into `output`, for two int16 accumulators.

    Each accumulator's 16 activations get the smallest scale at which no weights can overflow it, so the
    weights keep all eight bits:

    - One step multiplies two stored weights of at most 255 by activations whose L1 norm is at most
      MAX_PAIR_L1_NORM + 1, and 255 * 128 < 2 ** 15.
    - An accumulator may wrap around between steps, but `offset_correction` cancels WEIGHT_OFFSET modulo
      2 ** 16, so its final value is the true dot product. That has weights of magnitude at most 127 and
      activations whose L1 norm is at most MAX_GROUP_L1_NORM + 8, and 127 * 258 < 2 ** 15.
    """
    cdef FloatVector values, magnitude_sums = vsplat(0), pair_norms = vsplat(0), total = vsplat(0)
    cdef int16_t lanes[LANES]
    cdef int i
    for i in range(BLOCK_SIZE // LANES):
        values = vabs(vload(x + i * LANES))
        magnitude_sums = vadd(magnitude_sums, values)
        pair_norms = vmax(vadd(values, vswap_pairs(values)), pair_norms)
    pair_norms = vmax(pair_norms, vswap_halves(pair_norms))
    cdef FloatVector pair_scales = vmul(pair_norms, vsplat(1.0 / MAX_PAIR_L1_NORM))
    cdef FloatVector group_scales = vmul(sum_by_accumulator(magnitude_sums), vsplat(1.0 / MAX_GROUP_L1_NORM))
    cdef FloatVector scales = vmax(group_scales, pair_scales)
    output.scale = max(vreduce_max(scales), <float>1e-25) / <int>MAX_SCALE_FACTOR
    # Adding 1 before rounding ensures that factor * output.scale is never below the required scale.
    cdef FloatVector factors = vround(vadd(vdiv(scales, vsplat(output.scale)), vsplat(1)))
    cdef FloatVector inverse_scales = vdiv(vsplat(1), vmul(factors, vsplat(output.scale)))
    for i in range(BLOCK_SIZE // LANES):
        values = vround(vmul(vload(x + i * LANES), inverse_scales))
        vstore_int8(&output.values[i * LANES], values)
        total = vadd(total, values)
    vstore_int16(lanes, factors)
    output.scale_factors[0], output.scale_factors[1] = lanes[0], lanes[2]
    vstore_int16(lanes, sum_by_accumulator(total))
    cdef uint32_t low = -<int>WEIGHT_OFFSET * lanes[0], high = -<int>WEIGHT_OFFSET * lanes[2]
    output.offset_correction = <int32_t>(high << 16 | low & 0xFFFF)


cdef inline void accumulate_half_block(
    IntVector (*accumulators)[2], const uint8_t* weights, const InputBlock* inputs, Py_ssize_t row_count,
    Py_ssize_t first_step,
) noexcept nogil:
    """Add half a block's steps, from `first_step`, to the `accumulators` of `row_count` rows.

    A block is processed in two halves because compilers do not unroll the loop over a whole one.
    """
    cdef WeightVector left_weights, right_weights
    cdef InputVector step_inputs
    cdef Py_ssize_t step, row
    for step in range(first_step, first_step + STEPS_PER_BLOCK // 2):
        left_weights = vload_weights(weights + 4 * step * PANEL_SIZE)
        right_weights = vload_weights(weights + 4 * (step * PANEL_SIZE + LANES))
        for row in range(row_count):
            step_inputs = vsplat_inputs(&inputs[row].values[4 * step])
            accumulators[row][0] = vdot_int8(accumulators[row][0], left_weights, step_inputs)
            accumulators[row][1] = vdot_int8(accumulators[row][1], right_weights, step_inputs)


cdef inline void multiply_tile(
    const Matmul* matmul, const WeightBlock* weights, const InputBlock* inputs, Py_ssize_t row_count,
    Py_ssize_t column, float* output, const char* prefetch_address, Py_ssize_t lines_per_block,
) noexcept nogil:
    """Compute a tile of `output`: `row_count` rows by 2 * LANES columns, from `column` of panel `weights`.

    `row_count` must be a compile-time constant. Each output sums the blocks in order, independently of the
    other rows. Each block also prefetches the next `lines_per_block` cache lines from `prefetch_address`.
    """
    cdef FloatVector sums[TILE_ROWS][2]
    cdef IntVector accumulators[TILE_ROWS][2]
    cdef FloatVector weight_scales, dots
    cdef Py_ssize_t row, vector, _block, _line
    for row in range(row_count):
        sums[row][0] = sums[row][1] = vsplat(0)
    for _block in range(matmul.matrix.block_count):
        for _line in range(lines_per_block):
            prefetch(prefetch_address)
            prefetch_address += CACHE_LINE_BYTES
        for row in range(row_count):
            accumulators[row][0] = accumulators[row][1] = vsplat_int32(
                inputs[row].offset_correction if WEIGHT_OFFSET else 0
            )
        accumulate_half_block(accumulators, weights.values[0][column], inputs, row_count, 0)
        accumulate_half_block(
            accumulators, weights.values[0][column], inputs, row_count, STEPS_PER_BLOCK // 2
        )
        for vector in range(2):
            weight_scales = vload_float16(&weights.scales[column] + vector * LANES)
            for row in range(row_count):
                dots = vconvert_to_float(
                    vmerge_int16_sums(accumulators[row][vector], inputs[row].scale_factors)
                )
                sums[row][vector] = vfma(
                    dots, vmul(weight_scales, vsplat(inputs[row].scale)), sums[row][vector]
                )
        weights += 1
        inputs += matmul.row_count
    for row in range(row_count):
        for vector in range(2):
            vstore(output + row * PANEL_SIZE + column + vector * LANES, sums[row][vector])


cdef void multiply_panel(const Matmul* matmul, Py_ssize_t panel, int thread, float* output) noexcept nogil:
    """Compute the outputs of one `panel` of `matmul` into `output`, which is [row_count, PANEL_SIZE].

    The panel is read from memory once, and from the cache for every further tile. The prefetching of
    `thread`'s next panel is divided among the tiles, so that memory transfers overlap all the arithmetic.
    """
    cdef Matrix matrix = matmul.matrix, next_matrix = matmul.next_matrix
    cdef const WeightBlock* weights = get_panel(matrix, panel)
    cdef const char* prefetch_address = <const char*>get_panel(matrix, panel + 1)
    cdef const InputBlock* inputs = matmul.inputs
    cdef int row_count, lines, strip, column, strip_count = PANEL_SIZE // (2 * LANES)
    cdef int remaining_rows = <int>matmul.row_count, remaining_lines = sizeof(WeightBlock) // CACHE_LINE_BYTES
    cdef int remaining_row_groups = (remaining_rows + TILE_ROWS - 1) // TILE_ROWS
    if panel == get_first_task(matrix.panel_count, thread, matmul.thread_count):
        # Other cores wrote most of the inputs, so they are not in this core's cache yet.
        prefetch_range(inputs, matrix.block_count * matmul.row_count * sizeof(InputBlock))
    if panel + 1 == get_first_task(matrix.panel_count, thread + 1, matmul.thread_count):
        prefetch_address = <const char*>get_panel(
            next_matrix, get_first_task(next_matrix.panel_count, thread, matmul.thread_count)
        )
    while remaining_row_groups:
        row_count = remaining_rows // remaining_row_groups
        for strip in range(strip_count):
            lines = remaining_lines // (remaining_row_groups * strip_count - strip)
            column = strip * 2 * LANES
            # Each branch inlines a specialisation for a constant row count.
            if row_count == 1:
                multiply_tile(matmul, weights, inputs, 1, column, output, prefetch_address, lines)
            elif row_count == 2:
                multiply_tile(matmul, weights, inputs, 2, column, output, prefetch_address, lines)
            elif row_count == 3:
                multiply_tile(matmul, weights, inputs, 3, column, output, prefetch_address, lines)
            elif row_count == 4:
                multiply_tile(matmul, weights, inputs, 4, column, output, prefetch_address, lines)
            elif row_count == 5:
                multiply_tile(
                    matmul, weights, inputs, min(5, TILE_ROWS), column, output, prefetch_address, lines
                )
            else:
                multiply_tile(matmul, weights, inputs, TILE_ROWS, column, output, prefetch_address, lines)
            prefetch_address += lines * CACHE_LINE_BYTES * matrix.block_count
            remaining_lines -= lines
        inputs += row_count
        output += row_count * PANEL_SIZE
        remaining_rows -= row_count
        remaining_row_groups -= 1


cdef void dequantize_row(Matrix matrix, int row, float* output) noexcept nogil:
    """Write the weights of one `row` of `matrix` to `output`, as float32."""
    cdef const WeightBlock* weights = get_panel(matrix, row // PANEL_SIZE)
    cdef float scales[LANES]
    cdef int8_t weight
    cdef int block, i, column = row % PANEL_SIZE
    for block in range(matrix.block_count):
        vstore(scales, vload_float16(&weights[block].scales[column // LANES * LANES]))
        for i in range(BLOCK_SIZE):
            weight = <int8_t>(weights[block].values[i // 4][column][i % 4] - WEIGHT_OFFSET)
            output[block * BLOCK_SIZE + i] = scales[column % LANES] * weight
