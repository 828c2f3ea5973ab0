"""Bayesian radiative-transfer fits of dusty disc galaxies, and rotation curves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .fitting import fit
    from .forecasting import forecast
    from .model import Kind, register
    from .parameters import Prior, Slot
    from .preparing import check, init, mock
    from .problem import load
    from .reporting import figures, write_report
    from .store.run import open_run

__all__ = [
    "InputError",
    "Kind",
    "Prior",
    "Slot",
    "check",
    "figures",
    "fit",
    "forecast",
    "init",
    "load",
    "mock",
    "open_run",
    "register",
    "write_report",
]

_HOMES = {
    ".fitting": ("fit",),
    ".forecasting": ("forecast",),
    ".model": ("Kind", "register"),
    ".parameters": ("Prior", "Slot"),
    ".preparing": ("check", "init", "mock"),
    ".problem": ("load",),
    ".reporting": ("figures", "write_report"),
    ".store.run": ("open_run",),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `dustlane --help` and MPI ranks start quickly."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
