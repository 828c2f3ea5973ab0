"""Ask the CPU which instruction sets it runs."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define RT_HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define RT_HAS(feature) 0
    #endif
    #define RT_AVX2 (RT_HAS("avx2") && RT_HAS("fma"))
    #define RT_AVX512 (RT_HAS("avx512f") && RT_HAS("avx512dq") && RT_HAS("avx512vl"))
    """
    const bint RT_AVX2
    const bint RT_AVX512


def instruction_sets():
    """The builds that this CPU can run, slowest first."""
    return ["baseline"] + ["avx2"] * RT_AVX2 + ["avx512"] * (RT_AVX2 and RT_AVX512)
