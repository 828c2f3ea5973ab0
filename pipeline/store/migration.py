"""Runs of format 1, read as format 2. Nothing on disk is changed.

The two formats share the layout of `chain.h5`. Format 1 gave priors as text, left other defaults
to be derived again, and kept the sampler's cache under names that nothing now reads.
"""

import re
from typing import Any

from ..config.reading import leaves
from ..model import kind

_PRIOR = re.compile(
    r"(?P<prior>\w+)(?: \((?P<mean>.+), (?P<sd>.+)\))? on \[(?P<min>.+), (?P<max>.+)\]"
)


def migrate_definition(old: dict[str, Any]) -> dict[str, Any]:
    config = old["config"]
    return {
        "version": "0.1.0",
        "config": kind(config["model"]).migrate_config(config),
        "given": [key for key, value in leaves(config) if value is not None],
        "sha256": old["sha256"],
        "parameters": config["parameters"] | {n: _prior(text) for n, text in old["priors"].items()},
        "units": old["units"],
    }


def _prior(text: str) -> dict[str, Any]:
    match = _PRIOR.fullmatch(text)
    assert match is not None
    parts = {key: part for key, part in match.groupdict().items() if part and "inf" not in part}
    return {key: part if key == "prior" else float(part) for key, part in parts.items()}
