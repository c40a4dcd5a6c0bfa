/* The primitives of vector.pxd in standard C, as fixed-length loops that compilers auto-vectorise. */
#include <math.h>

enum { LANES = 4, TILE_ROWS = 4, WEIGHT_OFFSET = 0, INT16_ACCUMULATORS = 0 };
typedef struct { float lanes[LANES]; } FloatVector;
typedef struct { int32_t lanes[LANES]; } IntVector;
/* The bytes at even and odd indices, sign-extended to int16. */
typedef struct { int16_t even[2 * LANES], odd[2 * LANES]; } WeightVector, InputVector;

#define FOR_EACH_LANE for (int i = 0; i < LANES; i++)
#define DEFINE_LANEWISE(signature, value)      \
    PRIMITIVE FloatVector signature {          \
        FloatVector result;                    \
        FOR_EACH_LANE result.lanes[i] = value; \
        return result;                         \
    }
PRIMITIVE float bitcast_to_float(uint32_t bits) { float x; memcpy(&x, &bits, 4); return x; }

DEFINE_LANEWISE(vsplat(float x), x)
DEFINE_LANEWISE(vload(const float *p), p[i])
DEFINE_LANEWISE(vadd(FloatVector a, FloatVector b), a.lanes[i] + b.lanes[i])
DEFINE_LANEWISE(vsub(FloatVector a, FloatVector b), a.lanes[i] - b.lanes[i])
DEFINE_LANEWISE(vmul(FloatVector a, FloatVector b), a.lanes[i] * b.lanes[i])
DEFINE_LANEWISE(vdiv(FloatVector a, FloatVector b), a.lanes[i] / b.lanes[i])
DEFINE_LANEWISE(vmax(FloatVector a, FloatVector b), a.lanes[i] > b.lanes[i] ? a.lanes[i] : b.lanes[i])
DEFINE_LANEWISE(vmin(FloatVector a, FloatVector b), a.lanes[i] < b.lanes[i] ? a.lanes[i] : b.lanes[i])
DEFINE_LANEWISE(vswap_pairs(FloatVector x), x.lanes[i ^ 1])
DEFINE_LANEWISE(vpow2(FloatVector n), bitcast_to_float((uint32_t)((int32_t)n.lanes[i] + 127) << 23))
#define vfma(a, b, c) vadd(vmul(a, b), c)
#define vround(x) vsub(vadd(x, vsplat(0x1.8p23f)), vsplat(0x1.8p23f))
PRIMITIVE void vstore(float *p, FloatVector x) { FOR_EACH_LANE p[i] = x.lanes[i]; }
PRIMITIVE void vstore_int8(int8_t *p, FloatVector x) { FOR_EACH_LANE p[i] = (int8_t)(int32_t)x.lanes[i]; }
PRIMITIVE void vstore_int16(int16_t *p, FloatVector x) { FOR_EACH_LANE p[i] = (int16_t)(int32_t)x.lanes[i]; }
PRIMITIVE float vreduce_add(FloatVector x) {
    float result = 0;
    FOR_EACH_LANE result += x.lanes[i];
    return result;
}
PRIMITIVE float vreduce_max(FloatVector x) {
    float result = x.lanes[0];
    FOR_EACH_LANE result = result > x.lanes[i] ? result : x.lanes[i];
    return result;
}

/* Moving a finite float16's bits into the fields of a float32 gives its value times 2^-112. */
DEFINE_LANEWISE(vload_float16(const uint16_t *p),
                bitcast_to_float((p[i] & 0x8000u) << 16 | (p[i] & 0x7FFFu) << 13) * 0x1p112f)

PRIMITIVE IntVector vsplat_int32(int32_t x) {
    IntVector result;
    FOR_EACH_LANE result.lanes[i] = x;
    return result;
}
PRIMITIVE IntVector vload_int32(const int32_t *p) {
    IntVector result;
    memcpy(&result, p, sizeof result);
    return result;
}
PRIMITIVE void vstore_int32(int32_t *p, IntVector x) { memcpy(p, &x, sizeof x); }
DEFINE_LANEWISE(vconvert_to_float(IntVector x), (float)x.lanes[i])
PRIMITIVE WeightVector vload_weights(const void *p) {
    WeightVector w;
    int16_t pairs[2 * LANES];
    memcpy(pairs, p, sizeof pairs);
    for (int i = 0; i < 2 * LANES; i++) {
        w.even[i] = (int16_t)((uint16_t)pairs[i] << 8) >> 8;
        w.odd[i] = pairs[i] >> 8;
    }
    return w;
}
PRIMITIVE InputVector vsplat_inputs(const int8_t *p) {
    IntVector broadcast = vsplat_int32(load_unaligned_int32(p));
    return vload_weights(&broadcast);
}
PRIMITIVE IntVector vdot_int8(IntVector sum, WeightVector w, InputVector x) {
    int16_t pairs[2 * LANES]; /* the sum of two products fits in int16, since no input is -128 */
    IntVector packed;
    for (int i = 0; i < 2 * LANES; i++) pairs[i] = (int16_t)(w.even[i] * x.even[i] + w.odd[i] * x.odd[i]);
    memcpy(&packed, pairs, sizeof pairs);
    FOR_EACH_LANE
        sum.lanes[i] += (packed.lanes[i] >> 16) + ((int32_t)((uint32_t)packed.lanes[i] << 16) >> 16);
    return sum;
}

PRIMITIVE IntVector vzip_int16(const int16_t *first, const int16_t *second) {
    IntVector result;
    FOR_EACH_LANE result.lanes[i] = (int32_t)((uint16_t)first[i] | (uint32_t)(uint16_t)second[i] << 16);
    return result;
}
PRIMITIVE IntVector vdot_int16(IntVector sum, IntVector pairs, const int32_t *pair) {
    int16_t left[2 * LANES], right[2 * LANES];
    IntVector broadcast = vsplat_int32(load_unaligned_int32(pair));
    memcpy(left, &pairs, sizeof left);
    memcpy(right, &broadcast, sizeof right);
    FOR_EACH_LANE sum.lanes[i] += left[2 * i] * right[2 * i] + left[2 * i + 1] * right[2 * i + 1];
    return sum;
}
