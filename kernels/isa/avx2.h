/* The primitives of vector.pxd for AVX2 with FMA and F16C, with or without AVX-VNNI. */
#include <immintrin.h>

enum { LANES = 8, WEIGHT_OFFSET = 128 };
typedef __m256 FloatVector;
typedef __m256i IntVector, WeightVector, InputVector;

#define vsplat _mm256_set1_ps
#define vload _mm256_loadu_ps
#define vstore _mm256_storeu_ps
#define vadd _mm256_add_ps
#define vsub _mm256_sub_ps
#define vmul _mm256_mul_ps
#define vdiv _mm256_div_ps
#define vfma _mm256_fmadd_ps
#define vmax _mm256_max_ps
#define vmin _mm256_min_ps
#define vround(x) _mm256_round_ps(x, 0)
#define vswap_pairs(x) _mm256_permute_ps(x, 0xB1)
#define vpow2(n) _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtps_epi32(vadd(n, vsplat(127))), 23))
#define vload_float16(p) _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(p)))

#define DEFINE_REDUCTION(name, op)                      \
    PRIMITIVE float name(FloatVector x) {               \
        x = op(x, _mm256_permute2f128_ps(x, x, 1));     \
        x = op(x, _mm256_permute_ps(x, 0x4E));          \
        return _mm256_cvtss_f32(op(x, vswap_pairs(x))); \
    }
DEFINE_REDUCTION(vreduce_add, vadd)
DEFINE_REDUCTION(vreduce_max, vmax)

PRIMITIVE __m128i convert_to_int16(FloatVector x) {
    __m256i integers = _mm256_cvtps_epi32(x);
    return _mm_packs_epi32(_mm256_castsi256_si128(integers), _mm256_extracti128_si256(integers, 1));
}
#define vstore_int16(p, x) _mm_storeu_si128((__m128i *)(p), convert_to_int16(x))
#define vstore_int8(p, x) \
    _mm_storel_epi64((__m128i *)(p), _mm_packs_epi16(convert_to_int16(x), _mm_setzero_si128()))

#define vsplat_int32 _mm256_set1_epi32
#define vload_int32(p) _mm256_loadu_si256((const __m256i *)(p))
#define vstore_int32(p, x) _mm256_storeu_si256((__m256i *)(p), x)
#define vconvert_to_float _mm256_cvtepi32_ps
#define vload_weights vload_int32
#define vsplat_inputs(p) vsplat_int32(load_unaligned_int32(p))
#define zero_extend_int16(p) _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)(p)))
#define vzip_int16(first, second) \
    _mm256_or_si256(zero_extend_int16(first), _mm256_slli_epi32(zero_extend_int16(second), 16))

#ifdef ISA_avxvnni
enum { TILE_ROWS = 6, INT16_ACCUMULATORS = 0 };
#define vdot_int8 _mm256_dpbusd_avx_epi32
#define vdot_int16(sum, pairs, pair) _mm256_dpwssd_avx_epi32(sum, pairs, vsplat_inputs(pair))
#else
/* Widening to int32 at every step would take 50% more instructions, so a block accumulates in int16. */
enum { TILE_ROWS = 5, INT16_ACCUMULATORS = 1 };
/* An optimisation barrier. If compilers may reassociate the integer sums, they compute every product first
   and run out of registers. */
PRIMITIVE IntVector prevent_reassociation(IntVector x) {
#ifdef __GNUC__
    __asm__("" : "+x"(x));
#endif
    return x;
}
#define vdot_int8(sum, w, x) prevent_reassociation(_mm256_add_epi16(sum, _mm256_maddubs_epi16(w, x)))
#define vmerge_int16_sums(sum, factors) _mm256_madd_epi16(sum, vsplat_inputs(factors))
#define vswap_halves(x) _mm256_permute2f128_ps(x, x, 1)
#define vdot_int16(sum, pairs, pair) \
    prevent_reassociation(_mm256_add_epi32(sum, _mm256_madd_epi16(pairs, vsplat_inputs(pair))))
#endif
