/* The primitives of vector.pxd for AVX-512 with VNNI. */
#include <immintrin.h>

enum { LANES = 16, TILE_ROWS = 6, WEIGHT_OFFSET = 128, INT16_ACCUMULATORS = 0 };
typedef __m512 FloatVector;
typedef __m512i IntVector, WeightVector, InputVector;

#define vsplat _mm512_set1_ps
#define vload _mm512_loadu_ps
#define vstore _mm512_storeu_ps
#define vadd _mm512_add_ps
#define vsub _mm512_sub_ps
#define vmul _mm512_mul_ps
#define vdiv _mm512_div_ps
#define vfma _mm512_fmadd_ps
#define vmax _mm512_max_ps
#define vmin _mm512_min_ps
#define vreduce_add _mm512_reduce_add_ps
#define vreduce_max _mm512_reduce_max_ps
#define vround(x) _mm512_roundscale_ps(x, 0)
#define vswap_pairs(x) _mm512_permute_ps(x, 0xB1)
#define vpow2(n) _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtps_epi32(vadd(n, vsplat(127))), 23))
#define vload_float16(p) _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)(p)))
#define vstore_int16(p, x) _mm256_storeu_si256((__m256i *)(p), _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(x)))
#define vstore_int8(p, x) _mm_storeu_si128((__m128i *)(p), _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(x)))

#define vsplat_int32 _mm512_set1_epi32
#define vload_int32 _mm512_loadu_si512
#define vstore_int32 _mm512_storeu_si512
#define vconvert_to_float _mm512_cvtepi32_ps
#define vload_weights vload_int32
#define vsplat_inputs(p) vsplat_int32(load_unaligned_int32(p))
#define vdot_int8 _mm512_dpbusd_epi32
#define zero_extend_int16(p) _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)(p)))
#define vzip_int16(first, second) \
    _mm512_or_si512(zero_extend_int16(first), _mm512_slli_epi32(zero_extend_int16(second), 16))
#define vdot_int16(sum, pairs, pair) _mm512_dpwssd_epi32(sum, pairs, vsplat_inputs(pair))
