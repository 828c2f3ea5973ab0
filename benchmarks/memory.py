"""A chain that lives in memory, for sampling without a run folder."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dustlane.arrays import Arrays
from dustlane.inference.interfaces import Field, Step


class MemoryChain:
    def __init__(self) -> None:
        self.reseeds = 0
        self._steps: list[Step] = []
        self._records: dict[str, dict[int, Arrays]] = {}

    @property
    def steps(self) -> int:
        return len(self._steps)

    def append(self, step: Step) -> None:
        self._steps.append(Step._make(field.copy() for field in step))

    def read(self, field: Field, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        return np.array([getattr(step, field) for step in self._steps[start:stop]])

    def record(self, name: str, **arrays: ArrayLike) -> None:
        self._records.setdefault(name, {})[self.steps] = {k: np.array(a) for k, a in arrays.items()}

    def recall(self, name: str) -> Arrays | None:
        history = self.history(name)
        return history[-1][1] if history else None

    def history(self, name: str, start: int = 0) -> list[tuple[int, Arrays]]:
        return [(at, arrays) for at, arrays in self._records.get(name, {}).items() if at >= start]

    def truncate(self, step: int, *, reseed: bool, reason: str) -> None:
        del self._steps[step:]
        self.reseeds += reseed
        for name, made in self._records.items():
            self._records[name] = {at: arrays for at, arrays in made.items() if at <= step}

    def forget(self, prefix: str) -> None:
        self._records = {k: made for k, made in self._records.items() if not k.startswith(prefix)}
