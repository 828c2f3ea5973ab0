"""What every FITS file of a report says about its run."""

from astropy.io.fits import Header

from .posterior import Posterior


def printable(text: str) -> str:
    """Headers hold printable ASCII only; any other character becomes its Python escape."""
    return text.encode("unicode_escape").decode("ascii")


def label(header: Header, posterior: Posterior) -> None:
    header["OBJECT"] = printable(posterior.config.name)
    header["CONVERGE"] = posterior.converged, "whether the chain had converged"
    header["APPROX"] = posterior.approximate, "whether this is a quick fit, with no chain"
