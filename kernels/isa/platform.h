/* Atomics, spin-wait hints and prefetching for each compiler and operating system. threads.pxd specifies
   them. The suffix 64 avoids the macros of <stdatomic.h>, which Cython includes. */
#pragma once
#include <stdint.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#include <windows.h>
#define yield_cpu() SwitchToThread()
#else
#include <time.h>
/* Sleep, because after sched_yield a fair scheduler would resume this thread immediately. */
#define yield_cpu() nanosleep(&(struct timespec){0, 1000}, NULL)
#endif

#ifdef _MSC_VER
#define atomic_load64(p) ReadAcquire64(p)
#define atomic_store64(p, x) WriteRelease64(p, x)
#define atomic_add64(p, x) InterlockedExchangeAdd64(p, x)
#define atomic_exchange64(p, x) InterlockedExchange64(p, x)
#define compare_exchange64(p, expected, x) (InterlockedCompareExchange64(p, x, expected) == (expected))
#define pause_cpu() YieldProcessor()
#define prefetch(p) PreFetchCacheLine(PF_TEMPORAL_LEVEL_1, (p))
#else
#define atomic_load64(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define atomic_store64(p, x) __atomic_store_n(p, x, __ATOMIC_RELEASE)
#define atomic_add64(p, x) __atomic_fetch_add(p, x, __ATOMIC_SEQ_CST)
#define atomic_exchange64(p, x) __atomic_exchange_n(p, x, __ATOMIC_SEQ_CST)
#define compare_exchange64(p, expected, x) __sync_bool_compare_and_swap(p, expected, x)
#if defined(__x86_64__)
#define pause_cpu() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define pause_cpu() __asm__ volatile("yield")
#else
#define pause_cpu() ((void)0)
#endif
#define prefetch(p) __builtin_prefetch(p)
#endif
