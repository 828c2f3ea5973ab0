"""Rebuilding a run's config.yaml and data.npz, from its chain and from the input files."""

import json
import logging
from collections.abc import Callable
from contextlib import suppress

from ..config.common import Config
from ..configuration import parse_config
from ..errors import InputError
from ..model import kind
from .folder import data_digest, write_config, write_data
from .run import CONFIG, DATA, Run

log = logging.getLogger(__name__)


def repair(run: Run, asked: Callable[[], Config] | None = None) -> None:
    """`asked` gives a config that may know where the input files have moved to."""
    if run.is_damaged(CONFIG):
        _rebuild_config(run)
    if run.is_damaged(DATA):
        _rebuild_data(run, [*([asked] if asked else []), lambda: run.config])


def _rebuild_config(run: Run) -> None:
    """What a resume may change is as the last finished fit had it, or else as the first."""
    contents, file = dict(run.definition["config"]), run.path / CONFIG
    if outcome := run.recall("outcome"):
        last = json.loads(str(outcome["request"]))
        contents |= last | {"sampler": contents["sampler"] | last["sampler"]}
    config = parse_config(contents, run.path)
    if file.exists() and file.stat().st_size:  # it may hold someone's edits
        file.replace(file.with_name(f"{CONFIG}.damaged"))
    write_config(run.path, config, run.definition["sha256"])
    log.warning("%s was damaged, and has been rebuilt from the chain", file)


def _rebuild_data(run: Run, configs: list[Callable[[], Config]]) -> None:
    """Only with the very arrays that the chain was fitted to."""
    for source in configs:
        with suppress(InputError):
            config = source()
            data = kind(config.model).read_data(config)
            if data_digest(data) == run.definition.get("data_sha256"):
                write_data(run.path, data)
                log.warning("%s was damaged, and has been rebuilt from the inputs", run.path / DATA)
                return
    raise InputError(
        f"{run.path / DATA} is damaged, and cannot be rebuilt: the input files are gone, or are "
        "not known to give the same arrays. Restore a copy, or fit again in another folder"
    )
