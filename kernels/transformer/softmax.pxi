# The vectorised exponential, and the softmax over the vocabulary.

cdef inline FloatVector vexp(FloatVector x) noexcept nogil:
    """Return e ** `x`, with a relative error of a few parts in ten million, or exactly 0 for `x` <= -88.

    It reduces `x` to n ln 2 + remainder, and evaluates a Taylor series of degree 6 at the remainder.
    """
    x = vmin(vmax(x, vsplat(-88)), vsplat(88))
    cdef FloatVector n = vround(vmul(x, vsplat(1.44269504)))
    cdef FloatVector remainder = vfma(n, vsplat(2.12194440e-4), vfma(n, vsplat(-0.693359375), x))
    cdef FloatVector series = vsplat(1.0 / 720)
    series = vfma(series, remainder, vsplat(1.0 / 120))
    series = vfma(series, remainder, vsplat(1.0 / 24))
    series = vfma(series, remainder, vsplat(1.0 / 6))
    series = vfma(series, remainder, vsplat(0.5))
    series = vfma(series, remainder, vsplat(1))
    return vmul(vfma(series, remainder, vsplat(1)), vpow2(n))


cdef struct SoftmaxJob:
    const float* logits  # [rows, padded_vocab_size]
    Py_ssize_t padded_vocab_size
    Py_ssize_t vocab_size
    const int32_t* token_order  # [vocab_size]: the token of each output column
    const float* token_mask  # [padded_vocab_size]: 1 for the tokens that `masked_sums` includes, otherwise 0
    float* scratch  # [threads, 2 * padded_vocab_size]
    uint16_t** outputs  # [rows][vocab_size]: probabilities in the format of probability.pxd
    double* masked_sums  # [rows]: the total probability of the tokens in `token_mask`


cdef void compute_softmax_row(void* argument, int row, int thread) noexcept nogil:
    """Write the packed probabilities and the masked sum for one `row` of the SoftmaxJob at `argument`."""
    cdef SoftmaxJob* job = <SoftmaxJob*>argument
    cdef const float* logits = job.logits + row * job.padded_vocab_size
    cdef float* exponentials = job.scratch + thread * 2 * job.padded_vocab_size
    cdef FloatVector values, maximum = vsplat(-INFINITY), total = vsplat(0), masked_sum = vsplat(0)
    cdef Py_ssize_t i
    for i in range(job.padded_vocab_size // LANES):
        maximum = vmax(vload(logits + i * LANES), maximum)
    maximum = vsplat(vreduce_max(maximum))
    for i in range(job.padded_vocab_size // LANES):
        values = vexp(vsub(vload(logits + i * LANES), maximum))
        vstore(exponentials + i * LANES, values)
        total = vadd(total, values)
        masked_sum = vfma(values, vload(job.token_mask + i * LANES), masked_sum)
    cdef float scale = 1 / vreduce_add(total)
    cdef uint16_t* packed = <uint16_t*>(exponentials + job.padded_vocab_size)
    cdef uint16_t* output = job.outputs[row]
    cdef const int32_t* token_order = job.token_order
    for i in range(job.padded_vocab_size):  # pack before permuting, so that the compiler vectorises this loop
        packed[i] = pack_probability(exponentials[i] * scale)
    for i in range(job.vocab_size):
        output[i] = packed[token_order[i]]
    job.masked_sums[row] = vreduce_add(masked_sum) * scale
