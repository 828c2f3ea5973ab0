"""What `init`, `check` and `mock` get from a model, and the writing of a drafted config."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .config.base import suggest
from .config.reading import to_yaml
from .errors import InputError
from .parameters import ParameterSet, Prior, Slot, written_prior
from .store.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMMENT_COLUMN = 50
DIGITS = 4
ORDER = ("name", "model", "data", "target", "...", "parameters", "truth", "sampler", "slurm")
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
        if isinstance(section, list) and section and isinstance(section[0], dict):
            yield "\n" + _line(name, "", draft.comments.get(name))
            for index, item in enumerate(section):
                first, *rest = _keys(item, f"{name}.{index}.", draft.comments, "    ")
                yield from (f"  - {first[4:]}", *rest)
        elif not isinstance(section, dict):
            yield _line(name, to_yaml(section, inline=True), draft.comments.get(name))
        elif section:
            yield "\n" + _line(name, "", draft.comments.get(name))
            yield from _keys(section, f"{name}.", draft.comments, "  ")


def _keys(
    section: dict[str, Any], prefix: str, comments: Mapping[str, str], indent: str
) -> Iterator[str]:
    for key, value in section.items():
        yield _line(indent + key, to_yaml(value, inline=True), comments.get(prefix + key))
    for dotted, comment in comments.items():
        if dotted.startswith(prefix) and (key := dotted.removeprefix(prefix)) not in section:
            yield f"{indent}# {key}: {comment}"


def _line(key: str, value: str, comment: str | None) -> str:
    line = f"{key}: {value}".rstrip()
    return f"{line:{COMMENT_COLUMN}}  # {' '.join(comment.splitlines())}" if comment else line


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
    spec = written_prior(prior)
    if prior.kind == "scipy":
        return spec
    width = prior.high - prior.low
    if "sd" in spec:
        width = prior.sd
        spec = {
            k: x for k, x in spec.items() if (k, x) not in (("min", slot.low), ("max", slot.high))
        }
    elif spec["min"] < slot.low < spec["max"]:
        spec["min"] = slot.low
    return {key: x if key == "prior" else rounded(x, width) for key, x in spec.items()}


def rounded(value: float, width: float = math.inf) -> float:
    """A few significant digits, and more where a narrow range needs them."""
    extra = math.ceil(math.log10(max(abs(value) / width / 100, 1)))
    return float(f"{value:.{DIGITS + extra}g}")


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
    values = {
        name: parameters.factors[name] * values[root] for name, root in parameters.tied.items()
    } | values
    for name, slot in parameters.slots.items():
        if not slot.low <= values[name] <= slot.high:
            raise InputError(
                f"truth.{name} = {values[name]:g} is outside its range, "
                f"{slot.low:g} to {slot.high:g}"
            )
    return {name: float(values[name]) for name in parameters.slots}
