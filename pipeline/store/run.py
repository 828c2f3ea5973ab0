"""A run folder, for reading."""

import json
import re
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Arrays
from ..errors import InputError
from .lease import live_writer
from .reader import ChainReader, is_whole_archive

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

_REMEDIES = {
    CONFIG: "`dustlane fit` or `dustlane report` rebuilds it",
    DATA: "restore a copy, or let `dustlane fit` rebuild it from the original input files",
    SUMMARY: "`dustlane report` rebuilds it",
}


class Run(ChainReader):
    """A run as it stood when opened; open it again to see a live run's later steps."""

    def __init__(self, path: Path) -> None:
        self.path = path
        super().__init__(path / CHAIN)
        if self.first_step:
            raise InputError(
                f"{self.file} is only the tail of a chain; restore a copy of the whole"
            )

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
        """The run's settings, with their defaults filled in."""
        from ..config.reading import read_contents
        from ..configuration import parse_config
        from ..model import kind

        self._require(CONFIG)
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

        try:
            return yaml.safe_load((self.path / CONFIG).read_bytes())[section][key]
        except (OSError, yaml.YAMLError, LookupError, TypeError):
            return self.stored_definition["config"][section][key]

    @cached_property
    def data(self) -> Arrays:
        """The model's input arrays, as read when the run began."""
        from ..model import kind

        self._require(DATA)
        with np.load(self.path / DATA) as archive:
            data = dict(archive)
        if self.format_version == 1:
            return kind(self.config.model).migrate_data(self.config, data)
        return data

    @property
    def outcome(self) -> Arrays | None:
        """How the last fit ended, if it wrote its report and nothing has changed since."""
        records = self.history("outcome", self.steps)
        if records and (self._read_summary() or {}).get("steps") == self.steps:
            return records[0][1]
        return None

    @property
    def state(self) -> str:
        """running, converged, max_steps, stalled, quick, or stopped (a signal, failure or cut)."""
        if live_writer(self.path):
            return "running"
        if not self.steps and (self._read_summary() or {}).get("approximate"):
            return "quick"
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
        self._require(SUMMARY)
        if (summary := self._read_summary()) is None:
            raise InputError(f"{self.path} has no summary yet; run `dustlane report`")
        return summary

    def _read_summary(self) -> dict[str, Any] | None:
        try:
            summary = json.loads((self.path / SUMMARY).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return summary if isinstance(summary, dict) else None

    def is_damaged(self, name: str) -> bool:
        """Of config.yaml, data.npz or summary.json, which alone may be absent."""
        file = self.path / name
        if not file.exists():
            return name != SUMMARY
        if name == SUMMARY:
            return self._read_summary() is None and file.exists()
        return not (is_whole_archive(file) if name == DATA else _is_whole_config(file.read_bytes()))

    def damage(self) -> list[str]:
        """What is wrong with the folder's files, and what to do about each. Reads every step."""
        found = [self._complaint(name) for name in _REMEDIES if self.is_damaged(name)]
        return found if self.first_damaged_step() is None else [str(self._damaged()), *found]

    def _require(self, name: str) -> None:
        if self.is_damaged(name):
            raise InputError(self._complaint(name))

    def _complaint(self, name: str) -> str:
        file = self.path / name
        return f"{file} is {'damaged' if file.exists() else 'missing'}; {_REMEDIES[name]}"

    def samples(self, thin: int = 1) -> "Table":
        """Every walker at every `thin`-th step after burn-in.

        Returns an astropy Table, with a column and a unit for each parameter.
        """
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


def _is_whole_config(text: bytes) -> bool:
    """A cut file may still be valid YAML, but it has lost its last section, or some of that."""
    _, found, checksums = text.partition(b"provenance:")[2].partition(b"  sha256:")
    return bool(found) and b"\0" not in text and not re.search(rb"\n +[^:\n]*\Z", checksums)


def open_run(path: str | PathLike[str]) -> Run:
    """Open a run folder. This is safe while `fit` is writing to it."""
    folder = Path(path).expanduser()
    if folder.name == CHAIN and folder.is_file():
        folder = folder.parent
    if not (folder / CHAIN).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {CHAIN}")
    return Run(folder)
