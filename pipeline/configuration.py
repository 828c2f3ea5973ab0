"""A config from a file or a mapping, validated by the schema of the kind that it names."""

import weakref
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .config.base import respell, suggest
from .config.common import Config
from .config.objects import as_written
from .config.reading import overridden, read_contents, validate
from .errors import InputError
from .model import DEFAULT_KIND, kind, kind_names

Source = str | PathLike[str] | Mapping[str, Any]


def load_config(source: Source, overrides: Sequence[str] = ()) -> Config:
    """The validated config. Overrides are 'section.key=value'. No data file is read.

    A mapping's arrays are saved to files that last as long as the config does.
    """
    if not isinstance(source, Mapping):
        path = Path(source).expanduser().absolute()
        return parse_config(overridden(read_contents(path), overrides), path.parent)
    scratch = TemporaryDirectory(prefix="dustlane-")
    try:
        contents = as_written(source, Path(scratch.name))
        config = parse_config(overridden(contents, overrides), Path.cwd())
    except BaseException:
        scratch.cleanup()
        raise
    weakref.finalize(config, scratch.cleanup)
    return config


def parse_config(contents: Mapping[str, Any], folder: str | Path) -> Config:
    """Validate what a YAML file could hold. Relative paths start from `folder`."""
    given = {key: value for key, value in contents.items() if key != "provenance"}
    name = kind_named(given.pop(respell("model", map(str, given)), None) or DEFAULT_KIND)
    return validate(kind(name).schema(), {**given, "model": name}, Path(folder))


def kind_named(written: object) -> str:
    name = respell(str(written), kind_names())
    if name not in kind_names():
        raise InputError(
            f"model = {written}: no such model; {suggest(name, kind_names())} "
            "(a model of your own needs dustlane.register first)"
        )
    return name
