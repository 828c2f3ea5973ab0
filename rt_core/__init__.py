"""Radiative transfer in dusty disc galaxies."""

from .galaxy import DustDisc, Galaxy, SersicBulge, StellarDisc

__all__ = ["DustDisc", "Galaxy", "SersicBulge", "StellarDisc"]
