"""Parameters to prediction to log-likelihood.

Each model is the module of its name, and provides what `Kind` lists.
"""

from importlib import import_module
from typing import Any, Protocol, cast

from ..arrays import Arrays
from ..protocol import Model


class Kind(Protocol):
    def read_data(self, config: Any) -> Arrays:
        """Everything that the model needs from files; a run folder keeps a copy."""

    def build(self, config: Any, data: Arrays) -> Model:
        """The model, without touching any file."""


def kind(name: str) -> Kind:
    return cast(Kind, import_module(f".{name}", __name__))
