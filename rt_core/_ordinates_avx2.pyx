"""The fast engine, compiled for AVX2."""

include "_ordinates.pyx"
