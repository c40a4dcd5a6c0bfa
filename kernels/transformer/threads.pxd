# The primitives that platform.h defines for each compiler and operating system.
from libc.stdint cimport int64_t

cdef extern from "platform.h" nogil:
    int64_t atomic_load64(int64_t* p)  # acquire ordering
    void atomic_store64(int64_t* p, int64_t x)  # release ordering
    int64_t atomic_add64(int64_t* p, int64_t x)  # returns the previous value
    int64_t atomic_exchange64(int64_t* p, int64_t x)  # returns the previous value
    bint compare_exchange64(int64_t* p, int64_t expected, int64_t x)  # returns whether it stored `x`
    void pause_cpu()  # the CPU's spin-wait hint
    void yield_cpu()  # lets another thread run on this core
    void prefetch(const void* p)
