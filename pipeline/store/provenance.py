"""What a chain samples and what it was made from; and whether a later fit is the same one."""

import hashlib
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rt_core.dispatch import INSTRUCTION_SET

from ..arrays import Arrays
from ..config.common import Config
from ..config.reading import leaves
from ..data.fits import split_extension
from ..model import Model

# These change neither the posterior nor the path that the walkers take.
_FREE_KEYS = ("name", "truth", "slurm", "sampler.ess", "sampler.max_steps", "sampler.on_stall")
_LIBRARIES = ("dustlane", "numpy", "scipy", "astropy", "emcee", "h5py")


def versions() -> dict[str, str]:
    machine = {"python": platform.python_version(), "instruction_set": INSTRUCTION_SET}
    return {name: version(name) for name in _LIBRARIES} | machine


def checksums(config: Config) -> dict[str, str]:
    """The SHA-256 of each input file, by its key."""
    found = {}
    for key, value in leaves(config.model_dump()):
        if isinstance(value, Path) and (path := split_extension(value)[0]).is_file():
            with path.open("rb") as file:
                found[key] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def define(config: Config, model: Model) -> dict[str, Any]:
    """The definition that a chain carries."""
    parameters = (*model.sampled, *model.integrated)
    return {
        "version": version("dustlane"),
        "config": config.model_dump(mode="json"),
        "given": _given(config),
        "sha256": checksums(config),
        "parameters": model.parameters.written(),
        "units": {parameter.name: parameter.unit for parameter in parameters},
    }


def _given(config: Config) -> list[str]:
    return [key for key, _ in leaves(config.model_dump(exclude_unset=True))]


def changed_settings(old: Config, given: list[str], new: Config) -> list[str]:
    """Among the keys that were `given` then or are given now: a run keeps its own defaults.

    Paths are left out: files may move, and `changed_data` compares what they hold.
    """
    stated = {*given, *_given(new)}
    before, after = (
        {
            key: "a file" if isinstance(value, Path) else value
            for key, value in leaves(config.model_dump())
            if key in stated and not any(f"{key}.".startswith(f"{free}.") for free in _FREE_KEYS)
        }
        for config in (old, new)
    )
    return _changes(before, after)


def carried_on(old: Config, new: Config) -> Config:
    """A run's own config, with what a resume may change."""
    sampler = {key.partition(".")[2] for key in _FREE_KEYS} - {""}
    update = {key: getattr(new, key) for key in _FREE_KEYS if "." not in key}
    update["sampler"] = old.sampler.model_copy(update=new.sampler.model_dump(include=sampler))
    return old.model_copy(update=update)


def _changes(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    def show(value: Any) -> str:
        return "not set" if value is None else str(value)

    return [
        f"{key} was {show(before.get(key))} and is now {show(after.get(key))}"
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
