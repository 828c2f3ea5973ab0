"""The fast engine, compiled for AVX512."""

include "_ordinates.pyx"
