"""The photon kernel, compiled for AVX-512."""
include "_photons.pyx"
