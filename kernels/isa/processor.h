/* CPU feature detection for each compiler and operating system. processor.pyx specifies the interface. */
#pragma once
#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
enum { X86 = 1, ARM = 0 };
#define has_dotprod() 0
#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#define query_cpuid(leaf, subleaf, out) __cpuidex((int *)(out), leaf, subleaf)
#define read_xcr0() ((uint32_t)_xgetbv(0))
#else
static void query_cpuid(uint32_t leaf, uint32_t subleaf, uint32_t *out) {
    __asm__ volatile("cpuid" : "=a"(out[0]), "=b"(out[1]), "=c"(out[2]), "=d"(out[3])
                     : "a"(leaf), "c"(subleaf));
}
static uint32_t read_xcr0(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

#else
#define query_cpuid(leaf, subleaf, out) ((void)0)
#define read_xcr0() 0
#if !defined(__aarch64__) && !defined(_M_ARM64)
enum { X86 = 0, ARM = 0 };
#define has_dotprod() 0
#else
enum { X86 = 0, ARM = 1 };
#if defined(__APPLE__)
#define has_dotprod() 1 /* every Arm Mac has the extension */
#elif defined(_WIN32)
#include <windows.h>
#define has_dotprod() IsProcessorFeaturePresent(43) /* PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE */
#elif defined(__linux__)
#include <sys/auxv.h>
#define has_dotprod() (getauxval(AT_HWCAP) >> 20 & 1) /* HWCAP_ASIMDDP */
#else
#define has_dotprod() 0
#endif
#endif
#endif
