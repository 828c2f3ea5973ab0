"""The photon kernel, compiled for AVX2."""
include "_photons.pyx"
