/* Includes the SIMD primitives of the instruction set that ISA_* selects. vector.pxd specifies them. */
#pragma once
#include <stdint.h>
#include <string.h>

/* Force inlining: a matmul tile keeps its accumulators in registers only if its row count is a constant. */
#undef CYTHON_INLINE
#ifdef _MSC_VER
#define CYTHON_INLINE __forceinline
#else
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif
#define PRIMITIVE static CYTHON_INLINE

PRIMITIVE int32_t load_unaligned_int32(const void *p) { int32_t x; memcpy(&x, p, 4); return x; }

#if defined(ISA_avx512)
#include "avx512.h"
#elif defined(ISA_avxvnni) || defined(ISA_avx2)
#include "avx2.h"
#elif defined(ISA_neon_dot) || defined(ISA_neon_base)
#include "neon.h"
#else
#include "portable.h"
#endif

/* Without INT16_ACCUMULATORS, these two are identity operations. */
#ifndef vmerge_int16_sums
#define vmerge_int16_sums(sum, factors) (sum)
#define vswap_halves(x) (x)
#endif
