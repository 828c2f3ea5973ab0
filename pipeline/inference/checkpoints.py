"""Nested named tuples of arrays and numbers, and runs of them, kept in a chain's records."""

from collections.abc import Callable, Generator
from importlib.metadata import version
from typing import Any, TypeVar, cast, get_args

import numpy as np

from ..arrays import Arrays
from .interfaces import Chain, Progress
from .target import Target, Walkers

State = TypeVar("State", bound=tuple[Any, ...])

_CACHE = f"cache/{version('dustlane')[:20]}/"


def cached(name: str) -> str:
    """The name of a record that only this version reads. Any other does the work again."""
    return _CACHE + name


def pack(state: Any, prefix: str = "") -> Arrays:
    arrays: Arrays = {}
    for name, value in state._asdict().items():
        if isinstance(value, tuple):
            arrays |= pack(value, f"{prefix}{name}.")
        elif value is not None:
            arrays[f"{prefix}{name}"] = value
    return arrays


def unpack(kind: type[State], arrays: Arrays, prefix: str = "") -> State:
    fields: list[Any] = []
    for name, hint in kind.__annotations__.items():
        key = prefix + name
        if key in arrays:
            fields.append(arrays[key].item() if hint in (bool, int, float) else arrays[key])
        elif any(other.startswith(f"{key}.") for other in arrays):
            fields.append(unpack((*get_args(hint), hint)[0], arrays, f"{key}."))
        else:
            fields.append(None)
    return cast(State, cast(Any, kind)(*fields))


def made_now(chain: Chain, name: str) -> Arrays | None:
    """The record of that name at the chain's last step."""
    return next((arrays for _, arrays in chain.history(name, chain.steps)), None)


def iterate(
    chain: Chain,
    name: str,
    kind: type[State],
    begin: Callable[[], State],
    advance: Callable[[State], State | None],
    describe: Callable[[State], Progress],
    save_every: int = 5,
) -> Generator[Progress, None, State]:
    """Advance a state until `advance` gives None, carrying on from its checkpoint if there is one.

    This is for work that lies between two steps of the chain.
    """
    name = cached(name)
    saved = made_now(chain, name)
    state, unsaved = (unpack(kind, saved), 0) if saved else (begin(), 1)
    while (following := advance(state)) is not None:
        state, unsaved = following, unsaved + 1
        if unsaved >= save_every:
            chain.record(name, **pack(state))
            unsaved = 0
        yield describe(state)
    if unsaved:
        chain.record(name, **pack(state))
    return state


def read_points(target: Target, chain: Chain, start: int, rows: int) -> Walkers:
    """About `rows` steps, evenly spaced from `start` to the last, joined end to end."""
    steps = range(start, chain.steps, max(1, (chain.steps - start) // rows))
    spans = [(start, chain.steps)] if steps.step == 1 else [(step, step + 1) for step in steps]
    position, values, log_likelihood = (
        np.concatenate([row for span in spans for row in chain.read(field, *span)])
        for field in ("position", "values", "log_likelihood")
    )
    return target.walkers(position, values, log_likelihood)
