"""Bayesian radiative-transfer fits of dusty disc galaxies, and rotation curves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .fitting import fit
    from .problem import load
    from .store.run import open_run

__all__ = ["InputError", "fit", "load", "open_run"]

_HOMES = {"fit": ".fitting", "load": ".problem", "open_run": ".store.run"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `dustlane --help` and MPI ranks start quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
