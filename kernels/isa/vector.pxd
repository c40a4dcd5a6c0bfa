# The SIMD primitives that each instruction set's header must define. No pointer needs to be aligned.
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint16_t

cdef extern from "vector.h" nogil:
    enum:
        LANES  # float32 elements in a vector: 4, 8 or 16
        TILE_ROWS  # rows whose accumulators (two vectors each) fit in registers; at most 6
        WEIGHT_OFFSET  # added to every stored weight: 128 if `vdot_int8` takes unsigned weights, otherwise 0
        INT16_ACCUMULATORS  # 1 if `vdot_int8` keeps two int16 sums in each lane, 0 if it keeps one int32 sum

    ctypedef struct FloatVector:
        pass
    FloatVector vsplat(float x)
    FloatVector vload(const float* p)
    FloatVector vload_float16(const uint16_t* p)
    void vstore(float* p, FloatVector x)
    void vstore_int8(int8_t* p, FloatVector x)  # each lane must be an integer in the range of int8
    void vstore_int16(int16_t* p, FloatVector x)  # each lane must be an integer in the range of int16
    FloatVector vadd(FloatVector a, FloatVector b)
    FloatVector vsub(FloatVector a, FloatVector b)
    FloatVector vmul(FloatVector a, FloatVector b)
    FloatVector vdiv(FloatVector a, FloatVector b)
    FloatVector vfma(FloatVector a, FloatVector b, FloatVector c)  # a * b + c
    FloatVector vmax(FloatVector a, FloatVector b)  # b where a is NaN
    FloatVector vmin(FloatVector a, FloatVector b)
    FloatVector vround(FloatVector x)  # to the nearest integer
    FloatVector vpow2(FloatVector n)  # 2 ** n for an integer n in -126..127, and 0 for n = -127
    FloatVector vswap_pairs(FloatVector x)  # lanes 1, 0, 3, 2, ...
    float vreduce_add(FloatVector x)
    float vreduce_max(FloatVector x)

    ctypedef struct IntVector:
        pass
    IntVector vsplat_int32(int32_t x)
    IntVector vload_int32(const int32_t* p)
    void vstore_int32(int32_t* p, IntVector x)
    FloatVector vconvert_to_float(IntVector x)

    # The int8 dot product. Each lane is one output, and each call accumulates four consecutive inputs.
    # With INT16_ACCUMULATORS, the first two products go to the lane's low accumulator and the last two to its
    # high one. The accumulators wrap around, but the sum of two products must fit in int16.
    ctypedef struct WeightVector:
        pass
    ctypedef struct InputVector:
        pass
    WeightVector vload_weights(const uint8_t* p)  # [LANES, 4], each including WEIGHT_OFFSET
    InputVector vsplat_inputs(const int8_t* p)  # broadcasts four inputs in -127..127 to every lane
    IntVector vdot_int8(IntVector sums, WeightVector weights, InputVector inputs)

    # Only a header with INT16_ACCUMULATORS, which has 8 lanes, defines these two.
    IntVector vmerge_int16_sums(IntVector sums, const int16_t* factors)  # each lane: (low, high) . factors
    FloatVector vswap_halves(FloatVector x)  # lanes 4 to 7, then 0 to 3

    # The int16 dot product. Each call accumulates two products into each lane's int32 sum.
    IntVector vzip_int16(const int16_t* first, const int16_t* second)  # lane i = (first[i], second[i])
    IntVector vdot_int16(IntVector sums, IntVector pairs, const int32_t* pair)  # `pair` is broadcast
