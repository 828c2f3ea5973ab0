"""Radiative transfer in dusty disc galaxies."""

from .galaxy import DustDisc, Galaxy, SersicBulge, StellarDisc
from .image import Image, render

__all__ = ["DustDisc", "Galaxy", "Image", "SersicBulge", "StellarDisc", "render"]
