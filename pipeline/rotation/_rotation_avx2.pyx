"""The velocity-field kernel, compiled for AVX2."""
include "_rotation.pyx"
