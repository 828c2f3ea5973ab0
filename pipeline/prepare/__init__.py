"""What comes before a fit: drafting a config, inspecting it, and making a mock.

Each model is the module of its name, and provides what `Kind` lists.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from ..arrays import Arrays

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Writer = Callable[[Path], object]


@dataclass(frozen=True)
class Draft:
    """A config to be written, and the files that go beside it."""

    contents: dict[str, Any]  # a Path is written relative to the config; a bare one stays bare
    comments: Mapping[str, str] = field(default_factory=dict)  # by key, such as "target.d25"
    files: Mapping[str, Writer] = field(default_factory=dict)  # by name
    notes: str = ""  # for the user, a line each


@dataclass(frozen=True)
class Inspection:
    """What will be fitted, in words and in a picture."""

    notes: str  # a line each
    figure: "Figure"


class Kind(Protocol):
    def draft(self, source: Path, given: dict[str, Any], stem: str) -> Draft:
        """A config for a data file. `given` is what the user stated; its paths start from the
        working folder. Names of new files begin with `stem`."""

    def inspect(self, config: Any, data: Arrays, model: Any) -> Inspection: ...

    def simulate(
        self, config: Any, truth: Mapping[str, float], rng: np.random.Generator | None
    ) -> Draft:
        """The config's sections that change for a mock, `truth` among them, and its data files.

        With no `rng` there is no noise.
        """


def kind(name: str) -> Kind:
    return cast(Kind, import_module(f".{name}", __name__))
