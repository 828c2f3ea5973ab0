"""The velocity-field kernel, compiled for AVX-512."""
include "_rotation.pyx"
