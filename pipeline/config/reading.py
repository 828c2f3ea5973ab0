"""Read a YAML config, lay `--set` overrides over it, and validate it against a schema."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import InputError
from ..files import read_text
from .base import respell, suggest
from .common import Config
from .filters import WAVELENGTHS
from .parameters import PriorSpec

MAX_BYTES = 2**20
NO_BREAK = "\N{NO-BREAK SPACE}"


class _Loader(yaml.SafeLoader):
    """Only decimal numbers and null are told from text; the schema reads the rest.

    Stock PyYAML takes 1e-3 for text, 41:57:14 for 151034 and 010 for 8, and lets a repeated key
    replace the first.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value} is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        """Aliases within aliases can make a small file stand for gigabytes."""

        @cache
        def size(part: yaml.Node) -> int:
            if isinstance(part, yaml.MappingNode):
                return 1 + sum(size(key) + size(value) for key, value in part.value)
            if isinstance(part, yaml.SequenceNode):
                return 1 + sum(map(size, part.value))
            return 1 + len(part.value)

        if size(node) > MAX_BYTES:
            problem = "its aliases (*name) expand past the limit of 1 MiB; use fewer"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return super().construct_document(node)


class _Dumper(yaml.SafeDumper):
    """Quotes whatever text either stock PyYAML or `_Loader` would take for something else."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar(
            "tag:yaml.org,2002:str", text, '"' if NO_BREAK in text else None
        )


_Dumper.add_representer(str, _Dumper.represent_text)
for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "merge": r"<<",
    "int": r"[-+]?(0|[1-9][0-9]{0,30})",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
}.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def to_yaml(value: Any, inline: bool = False) -> str:
    """YAML that `load_config` reads back unchanged; `inline` makes it fit behind a key."""
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 10**6}
    text = yaml.dump(
        [value] if inline else value, None, _Dumper, default_flow_style=inline, **options
    )
    return str(text[1:-2] if inline else text).replace(NO_BREAK, r"\_")


def read_contents(path: Path) -> dict[str, Any]:
    contents = _parse_yaml(read_text(path, MAX_BYTES), path.name)
    if not isinstance(contents, dict):
        raise InputError(f"{path} holds no 'key: value' lines; `dustlane init` writes a config")
    return contents


def validate(schema: type[Config], contents: Mapping[str, Any], folder: Path) -> Config:
    """Relative paths start from `folder`."""
    try:
        return schema.model_validate(contents, context={"folder": folder.absolute()})
    except ValidationError as error:
        raise InputError(_explain(error.errors(), contents)) from None


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each value within nested sections and lists, by its dotted key."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from leaves(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            yield from leaves(inner, f"{key}.{index}")
    else:
        yield key, value


def overridden(mapping: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """A copy of a config's contents with each 'section.key=value' applied."""
    result = dict(mapping)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not all(keys := key.strip().split(".")):
            raise InputError(f"--set {override}: write section.key=value, as in sampler.ess=500")
        try:
            result = _with(result, _whole_names(keys, result), _parse_yaml(text, f"--set {key}"))
        except LookupError as error:
            raise InputError(f"--set {key}: {error}") from None
    return result


def _whole_names(keys: list[str], contents: Mapping[str, Any]) -> list[str]:
    """With several images a parameter's name may hold a dot, as in parameters.log_L.r.max."""
    joint = _is_list_of_sections(_get(contents, "data"))
    if keys[0].lower() not in ("parameters", "truth") or len(keys) < 3 or not joint:
        return keys
    field = keys[0].lower() == "parameters" and keys[-1].lower() in PriorSpec.model_fields
    return [keys[0], ".".join(keys[1:-1]), keys[-1]] if field else [keys[0], ".".join(keys[1:])]


def _with(section: Any, keys: Sequence[str], value: Any) -> Any:
    if not keys:
        return value
    if _is_list_of_sections(section):
        chosen = _entry(section, keys)
        return [
            _with(entry, keys[chosen is not None :], value) if chosen in (None, index) else entry
            for index, entry in enumerate(section)
        ]
    section = section if isinstance(section, Mapping) else {}
    if keys[1:] and keys[0] == _get(section, "band"):
        keys = keys[1:]
    key = respell(keys[0], map(str, section))
    return {**section, key: _with(section.get(key), keys[1:], value)}


def _is_list_of_sections(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(part, Mapping) for part in value)


def _get(section: Any, key: str) -> Any:
    return section.get(respell(key, map(str, section))) if isinstance(section, Mapping) else None


def _labels(entries: Sequence[Any]) -> list[str]:
    """What each of a list of sections is called: its name, else its band, else its index."""
    names = [str(_get(entry, "name") or _get(entry, "band") or "") for entry in entries]
    return [name if name and names.count(name) == 1 else str(i) for i, name in enumerate(names)]


def _entry(entries: Sequence[Any], keys: Sequence[str]) -> int | None:
    """The entry that the first key names; None if it is a key of them all."""
    word, labels = keys[0], _labels(entries)
    bands = [str(_get(entry, "band")) for entry in entries]
    for names in (labels, bands, [str(index) for index in range(len(entries))]):
        spelled = respell(word, {*names, *WAVELENGTHS})
        if names.count(spelled) == 1:
            return names.index(spelled)
    if word.isdecimal() or respell(word, WAVELENGTHS) in (*WAVELENGTHS, *bands):
        raise LookupError(f"{word} names no single entry; use {', '.join(labels)}")
    return None


def _parse_yaml(text: str, source: str) -> Any:
    """Tabs and no-break spaces count as spaces, unless tabs and spaces both indent."""
    text = re.sub(r"(?<=\S)[ \t]*\t", " ", text.replace(NO_BREAK, " "))
    if not re.search(r"^ +\S", text, re.MULTILINE):
        text = text.expandtabs(2)
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        shown = [*text.split("\n"), ""][line]
        problem = "indent with spaces, not tabs" if "\t" in shown else error.problem
        raise InputError(f"{source}, line {line + 1} ({shown.strip():.60}): {problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{source} is not YAML: {str(error).splitlines()[0]}") from None


def _explain(errors: Sequence[ErrorDetails], given: Mapping[str, Any]) -> str:
    """The first fault as 'key = value: fix'. A union reports one error for each of its members."""
    first = _locate(errors[0], given)[0]
    related = [error for error in errors if _locate(error, given)[0][: len(first)] == first]
    error = max(related, key=lambda error: len(_locate(error, given)[0]))
    keys, written = _locate(error, given)
    key = ".".join(keys) or "config"
    if error["type"] == "missing":
        return f"{key} is missing; add it to the config, or pass --set {key}=VALUE"
    if error["type"] == "key":
        return f"{key}: {error['msg']}"
    if error["type"] == "model_type" and keys[0] == "parameters":
        fix = "give a number, another parameter's name, or {prior: uniform, min: 1, max: 2}"
    elif error["type"] in ("model_type", "dict_type"):
        fix = "expected a section of indented 'key: value' lines"
    elif error["type"] == "literal_error":
        choices = [choice.strip("'") for choice in re.split(", | or ", error["ctx"]["expected"])]
        fix = f"no such choice; {suggest(str(error['input']), choices)}"
    else:
        fix = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if isinstance(error["input"], Mapping):
        return f"{key}: {fix}"
    return f"{key} = {'(empty)' if written is None else ' '.join(str(written).split()):.80}: {fix}"


def _locate(error: ErrorDetails, given: Any) -> tuple[list[str], Any]:
    """An error's keys, less pydantic's names for the members of a union, and what stands there."""
    keys = []
    missing = error["type"] == "missing"
    for step in error["loc"][: -1 if missing else None]:
        if isinstance(given, Mapping) and (key := respell(str(step), map(str, given))) in given:
            keys.append(str(step))
            given = given[key]
        elif isinstance(step, int) and _is_list_of_sections(given):
            keys.append(_labels(given)[step])
            given = given[step]
    if missing:
        keys.append(str(error["loc"][-1]))
    if error["type"] == "key":
        keys.append(error["ctx"]["key"])
    return keys, given
