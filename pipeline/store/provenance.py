"""What a chain samples and what it was made from; and whether a later fit is the same one."""

import hashlib
import platform
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rt_core.dispatch import INSTRUCTION_SET

from ..arrays import Arrays
from ..data.fits import split_extension
from ..protocol import Model, Prior
from ..schema.common import Config

# These change neither the posterior nor the path that the walkers take.
_FREE_KEYS = ("name", "truth", "slurm", "sampler.ess", "sampler.max_steps", "sampler.on_stall")
_LIBRARIES = ("dustlane", "numpy", "scipy", "astropy", "emcee", "h5py")


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            yield from _leaves(inner, f"{key}.{index}")
    else:
        yield key, value


def versions() -> dict[str, str]:
    machine = {"python": platform.python_version(), "instruction_set": INSTRUCTION_SET}
    return {name: version(name) for name in _LIBRARIES} | machine


def checksums(config: Config) -> dict[str, str]:
    """The SHA-256 of each input file, by its key."""
    found = {}
    for key, value in _leaves(config.model_dump()):
        if isinstance(value, Path) and (path := split_extension(value)[0]).is_file():
            with path.open("rb") as file:
                found[key] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def define(config: Config, model: Model) -> dict[str, Any]:
    """The definition that a chain carries."""
    parameters = (*model.sampled, *model.integrated)
    return {
        "config": config.model_dump(mode="json"),
        "sha256": checksums(config),
        "priors": {parameter.name: _describe(parameter.prior) for parameter in parameters},
        "units": {parameter.name: parameter.unit for parameter in parameters},
    }


def _describe(prior: Prior) -> str:
    centre = f" ({prior.mean:.9g}, {prior.sd:.9g})" if "normal" in prior.kind else ""
    return f"{prior.kind}{centre} on [{prior.low:.9g}, {prior.high:.9g}]"


def changed_settings(old: Config, new: Config) -> list[str]:
    """Paths are left out: files may move, and `changed_data` compares what they hold."""
    before, after = (
        {
            key: "a file" if isinstance(value, Path) else value
            for key, value in _leaves(config.model_dump())
            if not any(f"{key}.".startswith(f"{free}.") for free in _FREE_KEYS)
        }
        for config in (old, new)
    )
    return _changes(before, after, "")


def changed_priors(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return _changes(old["priors"], new["priors"], "the prior of ")


def _changes(before: dict[str, Any], after: dict[str, Any], prefix: str) -> list[str]:
    def show(value: Any) -> str:
        return "not set" if value is None else str(value)

    return [
        f"{prefix}{key} was {show(before.get(key))} and is now {show(after.get(key))}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def changed_data(old: Arrays, new: Arrays, then: dict[str, str], now: dict[str, str]) -> list[str]:
    """`then` and `now` are the files' checksums, which serve only to name the culprit."""
    arrays = [name for name in old | new if not _same(old.get(name), new.get(name))]
    if not arrays:
        return []
    files = [key for key in then | now if then.get(key) != now.get(key)]
    return [f"the content of {' and '.join(files) or 'the data'} differs ({', '.join(arrays)})"]


def _same(old: NDArray[Any] | None, new: NDArray[Any] | None) -> bool:
    """Equal, but for the last digits, in which two machines' arithmetic may differ."""
    if old is None or new is None or np.shape(old) != np.shape(new):
        return False
    if old.dtype.kind != "f" or np.asarray(new).dtype.kind != "f":
        return np.array_equal(old, new)
    typical = np.abs(old[np.isfinite(old)])
    floor = 1e-9 * float(np.median(typical)) if typical.size else 0.0
    return np.allclose(old, new, rtol=1e-9, atol=floor, equal_nan=True)
