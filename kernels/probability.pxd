# A 16-bit format for probabilities: the 10 highest mantissa bits of a float32, and the exponents -62 to 0.
# Packing rounds down, so it never increases the sum of a distribution. The search's upper bound needs that.
from libc.stdint cimport int32_t, uint16_t

cdef union FloatBits:
    float value
    int32_t bits

cdef enum:
    DROPPED_MANTISSA_BITS = 13
    MIN_PROBABILITY_BITS = 64 << 23  # the bit pattern of 2 ** -63


cdef inline uint16_t pack_probability(float probability) noexcept nogil:
    cdef FloatBits number
    number.value = probability
    cdef int32_t clamped_bits = max(number.bits, <int32_t>MIN_PROBABILITY_BITS)
    return <uint16_t>((clamped_bits - MIN_PROBABILITY_BITS) >> DROPPED_MANTISSA_BITS)


cdef inline float unpack_probability(uint16_t packed) noexcept nogil:
    """Return the probability that `packed` encodes. It is never 0: packing clamps to 2 ** -63."""
    cdef FloatBits number
    number.bits = (<int32_t>packed << DROPPED_MANTISSA_BITS) + MIN_PROBABILITY_BITS
    return number.value
