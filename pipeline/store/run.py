"""A run folder, for reading."""

import json
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Arrays
from ..errors import InputError
from .files import is_locked
from .reader import ChainReader

if TYPE_CHECKING:
    from astropy.table import Table

    from ..config.common import Config
    from ..model import Model

CHAIN = "chain.h5"
CONFIG = "config.yaml"
DATA = "data.npz"
LOG = "log.txt"
SUMMARY = "summary.json"
PAGE = "report.html"
FIGURES = "figures"


class Run(ChainReader):
    """A run as it stood when opened; open it again to see a live run's later steps."""

    def __init__(self, path: Path) -> None:
        self.path = path
        super().__init__(path / CHAIN)

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.steps} steps of {', '.join(self.names)}>"

    @cached_property
    def definition(self) -> dict[str, Any]:
        """What the chain samples: the config that it began with, and every prior as numbers."""
        from .migration import migrate_definition

        stored = self.stored_definition
        return migrate_definition(stored) if self.format_version == 1 else stored

    @cached_property
    def config(self) -> "Config":
        from ..config.reading import read_contents
        from ..configuration import parse_config
        from ..model import kind

        contents = read_contents(self.path / CONFIG)
        if self.format_version == 1:
            contents = kind(self.definition["config"]["model"]).migrate_config(contents)
        return parse_config(contents, self.path)

    def build_model(self) -> "Model":
        """The model that the chain samples, whatever the default priors are now."""
        from ..configuration import parse_config
        from ..model import kind

        spelled_out = self.definition["config"] | {"parameters": self.definition["parameters"]}
        config = parse_config(spelled_out, self.path)
        model = kind(config.model).build(config, self.data)
        return model.calibrated(record) if (record := self.recall("pilot")) else model

    def setting(self, section: str, key: str) -> Any:
        """One value from config.yaml, without the imports that `config` costs."""
        import yaml

        return yaml.safe_load((self.path / CONFIG).read_bytes())[section][key]

    @cached_property
    def data(self) -> Arrays:
        """The model's input arrays, as read when the run began."""
        from ..model import kind

        with np.load(self.path / DATA) as archive:
            data = dict(archive)
        if self.format_version == 1:
            return kind(self.config.model).migrate_data(self.config, data)
        return data

    @property
    def outcome(self) -> Arrays | None:
        """How the last fit ended, if it wrote its report and nothing has changed since."""
        records = self.history("outcome", self.steps)
        if records and (self.path / SUMMARY).exists() and self.summary["steps"] == self.steps:
            return records[0][1]
        return None

    @property
    def state(self) -> str:
        """running, converged, max_steps, stalled, or stopped: by a signal, a failure or a cut."""
        if is_locked(self.path):
            return "running"
        return str(outcome["state"]) if (outcome := self.outcome) else "stopped"

    @property
    def last_logged(self) -> str:
        log = self.path / LOG
        return (
            log.read_text("utf-8", "replace").rstrip().rpartition("\n")[2] if log.exists() else ""
        )

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        try:
            summary: dict[str, Any] = json.loads((self.path / SUMMARY).read_text("utf-8"))
        except FileNotFoundError:
            raise InputError(f"{self.path} has no summary yet; run `dustlane report`") from None
        return summary

    def samples(self, thin: int = 1) -> "Table":
        """Every walker at every `thin`-th step after burn-in, a column for each parameter."""
        from astropy.table import Table

        if thin < 1:
            raise InputError(f"thin is {thin}; it must be at least 1")
        if thin == 1:
            values = self.read("values", self.burn_in)
        else:
            kept = range(self.burn_in + thin - 1, self.steps, thin)
            values = np.array([self.read("values", step, step + 1) for step in kept])
        columns = list(values.reshape(-1, len(self.names)).T)
        table = Table(columns, names=self.names, copy=False)
        for name, unit in self.stored_definition.get("units", {}).items():
            table[name].unit = unit or None
        return table


def open_run(path: str | PathLike[str]) -> Run:
    """Open a run folder. This is safe while `fit` is writing to it."""
    folder = Path(path).expanduser()
    if folder.name == CHAIN and folder.is_file():
        folder = folder.parent
    if not (folder / CHAIN).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {CHAIN}")
    return Run(folder)
