"""CPU feature detection. It is compiled without instruction-set extensions, so it runs on any CPU."""

from libc.stdint cimport uint32_t

cdef extern from "processor.h":
    enum:
        X86  # 1 on x86-64
        ARM  # 1 on 64-bit Arm
    void query_cpuid(uint32_t leaf, uint32_t subleaf, uint32_t* out)  # writes EAX, EBX, ECX and EDX to `out`
    uint32_t read_xcr0()  # the register state that the operating system saves; valid only if OSXSAVE is set
    bint has_dotprod()


cdef tuple read_cpuid(uint32_t leaf, uint32_t subleaf=0):
    """Return the registers (EAX, EBX, ECX, EDX) that CPUID reports for `leaf` and `subleaf`."""
    cdef uint32_t registers[4]
    query_cpuid(leaf, subleaf, registers)
    return registers[0], registers[1], registers[2], registers[3]


cdef bint has_bits(uint32_t value, tuple bit_indices):
    return all([value >> index & 1 for index in bit_indices])


def detect_features():
    """Return the instruction sets that the CPU supports and whose registers the operating system saves."""
    if ARM:
        return {"neon", "dotprod"} if has_dotprod() else {"neon"}
    if not X86 or read_cpuid(0)[0] < 7:
        return set()
    if not has_bits(read_cpuid(1)[2], (12, 27, 28, 29)):  # FMA, OSXSAVE, AVX, F16C
        return set()
    max_subleaf, ebx, ecx, _ = read_cpuid(7)
    support = {
        "avx2": has_bits(ebx, (5,)) and has_bits(read_xcr0(), (1, 2)),
        "avxvnni": max_subleaf >= 1 and has_bits(read_cpuid(7, 1)[0], (4,)),
        "avx512": has_bits(ebx, (16, 17, 28, 30, 31))  # F, DQ, CD, BW, VL
        and has_bits(read_xcr0(), (5, 6, 7)),
        "avx512vnni": has_bits(ecx, (11,)),
    }
    return {name for name, is_supported in support.items() if is_supported}
