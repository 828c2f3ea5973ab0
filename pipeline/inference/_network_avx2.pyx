"""The surrogate's network, compiled for AVX2."""
include "_network.pyx"
