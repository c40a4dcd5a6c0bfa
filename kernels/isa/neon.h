/* The primitives of vector.pxd for 64-bit NEON, with or without the dot-product extension. */
#include <arm_neon.h>

enum { LANES = 4, TILE_ROWS = 6, WEIGHT_OFFSET = 0, INT16_ACCUMULATORS = 0 };
typedef float32x4_t FloatVector;
typedef int32x4_t IntVector;
typedef int8x16_t WeightVector, InputVector;

#define vsplat vdupq_n_f32
#define vload vld1q_f32
#define vstore vst1q_f32
#define vadd vaddq_f32
#define vsub vsubq_f32
#define vmul vmulq_f32
#define vdiv vdivq_f32
#define vfma(a, b, c) vfmaq_f32(c, a, b)
#define vmax vmaxnmq_f32
#define vmin vminnmq_f32
#define vreduce_add vaddvq_f32
#define vreduce_max vmaxnmvq_f32
#define vround vrndnq_f32
#define vswap_pairs vrev64q_f32
#define vpow2(n) vreinterpretq_f32_s32(vshlq_n_s32(vcvtq_s32_f32(vadd(n, vsplat(127))), 23))
#define vload_float16(p) vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)))
#define vstore_int16(p, x) vst1_s16(p, vmovn_s32(vcvtq_s32_f32(x)))

PRIMITIVE void vstore_int8(int8_t *p, FloatVector x) {
    int16x4_t narrowed = vmovn_s32(vcvtq_s32_f32(x));
    int32_t bytes = vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(narrowed, narrowed))), 0);
    memcpy(p, &bytes, 4);
}

#define vsplat_int32 vdupq_n_s32
#define vload_int32 vld1q_s32
#define vstore_int32 vst1q_s32
#define vload_weights(p) vreinterpretq_s8_u8(vld1q_u8(p))
#define vsplat_inputs(p) vreinterpretq_s8_s32(vdupq_n_s32(load_unaligned_int32(p)))
#define vconvert_to_float vcvtq_f32_s32
#ifdef ISA_neon_dot
#define vdot_int8 vdotq_s32
#else
PRIMITIVE IntVector vdot_int8(IntVector sum, WeightVector w, InputVector x) {
    return vpadalq_s16(sum, vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(x)), vmull_high_s8(w, x)));
}
#endif

PRIMITIVE IntVector vzip_int16(const int16_t *first, const int16_t *second) {
    int16x4_t a = vld1_s16(first), b = vld1_s16(second);
    return vreinterpretq_s32_s16(vcombine_s16(vzip1_s16(a, b), vzip2_s16(a, b)));
}
PRIMITIVE IntVector vdot_int16(IntVector sum, IntVector pairs, const int32_t *pair) {
    int16x4_t pair_vector = vreinterpret_s16_s32(vdup_n_s32(load_unaligned_int32(pair)));
    return vmlal_lane_s16(
        vmlal_lane_s16(sum, vmovn_s32(pairs), pair_vector, 0), vshrn_n_s32(pairs, 16), pair_vector, 1);
}
