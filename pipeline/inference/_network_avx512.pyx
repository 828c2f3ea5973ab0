"""The surrogate's network, compiled for AVX-512."""
include "_network.pyx"
