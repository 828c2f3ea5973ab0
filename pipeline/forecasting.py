"""`forecast`: what a planned observation would measure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .configuration import Source, load_config
from .errors import InputError
from .model import kind
from .parallel.resources import one_thread

if TYPE_CHECKING:
    from astropy.table import Table

EXPOSURES, PSF_WIDTHS = (0.25, 1.0, 4.0), (1.0, 0.5)
RANGES = {"exposure": (1e-4, 1e4), "psf_width": (0.1, 10), "structure": (0, 10)}


def forecast(
    config: Source,
    overrides: Sequence[str] = (),
    *,
    exposure: float | Sequence[float] = EXPOSURES,
    psf_width: float | Sequence[float] = PSF_WIDTHS,
    structure: float = 1.0,
) -> "Table":
    """The errors with which a fit would find the config's `truth`.

    `exposure` and `psf_width` are factors on the config's own; pixels shrink and grow with the
    PSF. `structure` is the strength of arms and clumps: 1 for an ordinary spiral, 0 for none.

    The table has a row for each pair of factors. Each parameter and derived quantity has a column
    of 1 sigma errors, whose `meta["truth"]` is its true value. `detectable_thick_share` is the
    least share of the dust that a thick layer needs to be detected; it is NaN if none would be.
    """
    import numpy as np

    given = {"exposure": exposure, "psf_width": psf_width, "structure": structure}
    factors = {name: np.ravel(value).tolist() for name, value in given.items()}
    for name, (low, high) in RANGES.items():
        if not factors[name] or not all(low <= each <= high for each in factors[name]):
            raise InputError(f"{name} is {given[name]}; it takes factors from {low:g} to {high:g}")
    loaded = load_config(config, overrides)
    with one_thread():
        table = kind(loaded.model).forecast(
            loaded, factors["exposure"], factors["psf_width"], structure
        )
    table.meta |= {"name": loaded.name, "structure": structure}
    return table
