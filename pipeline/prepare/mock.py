"""A folder with data made from known parameters, and a config that fits them."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..models.parameters import ParameterSet
from ..schema.base import suggest
from ..schema.common import Config
from . import kind
from .drafts import write_draft


def write_mock(
    config: Config,
    folder: str | Path,
    truth: Mapping[str, float] | None = None,
    seed: int = 0,
    noise: bool = True,
    overwrite: bool = False,
) -> Path:
    """Write the mock and return the path of its config. `truth` is laid over the config's own."""
    rng = np.random.default_rng(seed) if noise else None
    mock = kind(config.model).simulate(config, {**config.truth, **(truth or {})}, rng)
    contents = {"name": config.name, **config.model_dump(exclude_defaults=True), **mock.contents}
    text = json.dumps(contents["truth"], indent=1, default=float) + "\n"
    files = {**mock.files, "truth.json": lambda file: file.write_text(text)}
    path = Path(folder) / "config.yaml"
    write_draft(replace(mock, contents=contents, files=files), path, overwrite)
    return path


def true_values(parameters: ParameterSet, truth: Mapping[str, float]) -> dict[str, float]:
    """Every parameter's value: the truth's, or else what the config fixes or ties it to."""
    for name in truth.keys() - parameters.slots.keys():
        raise InputError(f"truth.{name}: no such parameter; {suggest(name, parameters.slots)}")
    if missing := [name for name in parameters.names if name not in truth]:
        raise InputError(
            f"a mock needs a true value for {', '.join(missing)}; give them in the config's "
            "`truth` section, or in a JSON file with --truth"
        )
    values = {**parameters.fixed, **truth}
    values = {name: values[root] for name, root in parameters.tied.items()} | values
    for name, slot in parameters.slots.items():
        if not slot.low <= values[name] <= slot.high:
            raise InputError(
                f"truth.{name} = {values[name]:g} is outside its range, "
                f"{slot.low:g} to {slot.high:g}"
            )
    return {name: float(values[name]) for name in parameters.slots}
