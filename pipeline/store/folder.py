"""A run folder, for writing: starting one, resuming it and cutting it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..arrays import Arrays
from ..config.common import Config
from ..config.reading import to_yaml
from ..configuration import parse_config
from ..errors import InputError
from ..model import Model
from . import provenance
from .chain import ChainWriter
from .files import replacing
from .lease import sole_writer
from .run import CHAIN, CONFIG, DATA, FIGURES, PAGE, SUMMARY, Run

# What `report` makes from the chain. The summary comes first, so it is the first to go.
_REPORT = (SUMMARY, "summary.tex", PAGE, "model.fits", "samples.fits", "curves.ecsv")
_BEGUN = ".begun"  # tells a start that was killed from a folder of someone else's files


def check_same_settings(run: Run, config: Config) -> Config:
    """Refuse unless these settings define the run's posterior; give the config to go on with."""
    began_with = parse_config(run.definition["config"], run.path)
    _refuse(run.path, provenance.changed_settings(began_with, run.definition["given"], config))
    return provenance.carried_on(began_with, config)


def check_same_data(run: Run, config: Config, data: Arrays) -> None:
    checksums = run.definition["sha256"], provenance.checksums(config)
    _refuse(run.path, provenance.changed_data(run.data, data, *checksums))


def _refuse(path: Path, changes: list[str]) -> None:
    if changes:
        raise InputError(
            f"{path} holds a different fit: {'; '.join(changes)}. "
            "Undo the change to resume it, or choose another folder with -o"
        )


@contextmanager
def open_for_fit(path: Path, config: Config, data: Arrays, model: Model) -> Iterator[ChainWriter]:
    """Lock the folder and start or resume its chain. Any report is now stale, and goes."""
    _check_vacant(path)
    path.mkdir(parents=True, exist_ok=True)
    with sole_writer(path) as lease:
        if (path / CHAIN).exists():
            with ChainWriter(path / CHAIN, lease) as chain:
                _prepare_resume(chain, config, data)
                yield chain
            return
        (path / _BEGUN).touch()
        definition = provenance.define(config, model)
        definition["data_sha256"] = data_digest(data)
        write_data(path, data)
        write_config(path, config, definition["sha256"])
        # The chain comes last: a folder that has one is complete.
        with ChainWriter.create(
            path / CHAIN, list(definition["units"]), definition, lease
        ) as chain:
            (path / _BEGUN).unlink()
            yield chain


def _prepare_resume(chain: ChainWriter, config: Config, data: Arrays) -> None:
    run = Run(chain.file.parent)
    check_same_settings(run, config)
    check_same_data(run, config, data)
    chain.verify()
    chain.drop_damaged_cache()
    _discard_report(run.path)
    write_config(run.path, config, run.definition["sha256"])


@contextmanager
def open_for_cut(path: Path) -> Iterator[ChainWriter]:
    with sole_writer(path) as lease, ChainWriter(path / CHAIN, lease) as chain:
        yield chain


def cut(chain: ChainWriter, step: int, *, reseed: bool, reason: str) -> None:
    _discard_report(chain.file.parent)
    chain.truncate(step, reseed=reseed, reason=reason)


def undo_cut(chain: ChainWriter) -> str | None:
    displaced = chain.undo_cut()
    _discard_report(chain.file.parent)
    return displaced


def _discard_report(path: Path) -> None:
    for name in _REPORT:
        (path / name).unlink(missing_ok=True)


def _check_vacant(path: Path) -> None:
    """A new run must not replace files that are someone else's."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file; -o takes a folder")
    if (path / CHAIN).exists():
        return
    names = (*_REPORT, FIGURES) + (() if (path / _BEGUN).exists() else (CONFIG, DATA))
    if taken := [name for name in names if (path / name).exists()]:
        raise InputError(
            f"{path} is not a run, and a fit would replace its {', '.join(taken)}; "
            "choose another folder with -o"
        )


def write_config(path: Path, config: Config, checksums: dict[str, str]) -> None:
    origin = {"versions": provenance.versions(), "sha256": checksums}
    resolved = config.model_dump(mode="json") | {"provenance": origin}
    with replacing(path / CONFIG) as draft:
        draft.write_text(to_yaml(resolved), "utf-8")


def write_data(path: Path, data: Arrays) -> None:
    with replacing(path / DATA) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **cast(Any, data))


def data_digest(data: Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(data):
        array = np.asarray(data[name])
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
