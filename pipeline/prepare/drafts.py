"""Write a drafted config, with its comments and the files beside it."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..config import to_yaml
from ..errors import InputError
from ..models.parameters import ParameterSet, Slot
from ..protocol import Prior
from ..store.files import replacing
from . import Draft

COMMENT_COLUMN = 50
DIGITS = 4
ORDER = ("name", "model", "data", "target", "...", "parameters", "truth", "sampler", "slurm")


def write_draft(draft: Draft, path: Path, overwrite: bool = False) -> None:
    """The config comes last, so one that exists has its files."""
    beside = {path.parent / name: write for name, write in draft.files.items()}
    for file in (path, *beside):
        if file.exists() and not overwrite:
            raise InputError(f"{file} exists; choose another output with -o, or pass --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)
    for file, write in beside.items():
        with replacing(file) as temporary:
            write(temporary)
    with replacing(path) as temporary:
        temporary.write_text("\n".join(_lines(draft, path.parent)) + "\n", "utf-8")


def _lines(draft: Draft, folder: Path) -> Iterator[str]:
    """A comment on a key that the section lacks stands on a line of its own."""
    contents = _plain(draft.contents, folder)
    for name in sorted(contents, key=lambda name: ORDER.index(name if name in ORDER else "...")):
        section = contents[name]
        if not isinstance(section, dict):
            yield _line(name, to_yaml(section, inline=True), draft.comments.get(name))
        elif section:
            yield "\n" + _line(name, "", draft.comments.get(name))
            for key, value in section.items():
                comment = draft.comments.get(f"{name}.{key}")
                yield _line(f"  {key}", to_yaml(value, inline=True), comment)
            for dotted, comment in draft.comments.items():
                if dotted.startswith(f"{name}.") and (key := dotted.split(".")[1]) not in section:
                    yield f"  # {key}: {comment}"


def _line(key: str, value: str, comment: str | None) -> str:
    line = f"{key}: {value}".rstrip()
    return f"{line:{COMMENT_COLUMN}}  # {comment}" if comment else line


def _plain(value: Any, folder: Path) -> Any:
    """What YAML can hold. Paths are relative, unless they would climb to the root."""
    if isinstance(value, Mapping):
        return {key: _plain(item, folder) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, folder) for item in value]
    if isinstance(value, Path) and value.is_absolute():
        path, folder = value.parent.resolve() / value.name, folder.resolve()
        return os.path.relpath(path, folder) if path.parts[:2] == folder.parts[:2] else str(path)
    if isinstance(value, Path):
        return str(value)
    return value.item() if hasattr(value, "item") else value


def parameter_section(parameters: ParameterSet) -> dict[str, Any]:
    """The `parameters` section that spells out every prior, fixed value and tie."""
    return {
        name: _spec(setting, parameters.slots[name]) if isinstance(setting, Prior) else setting
        for name, setting in parameters.settings.items()
    }


def _spec(prior: Prior, slot: Slot) -> dict[str, Any]:
    numbers = {"min": prior.low, "max": prior.high}
    if gaussian := prior.kind in ("normal", "sine_normal"):
        cuts = {key: end for key, end in numbers.items() if end not in (slot.low, slot.high)}
        numbers = {"mean": prior.mean, "sd": prior.sd, **cuts}
    width = prior.sd if gaussian else prior.high - prior.low
    return {"prior": prior.kind} | {key: rounded(x, width) for key, x in numbers.items()}


def rounded(value: float, width: float = math.inf) -> float:
    """A few significant digits, and more where a narrow range needs them."""
    extra = math.ceil(math.log10(max(abs(value) / width / 100, 1)))
    return float(f"{value:.{DIGITS + extra}g}")
