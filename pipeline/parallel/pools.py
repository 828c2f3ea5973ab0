"""Sharing a batch of likelihood calls among processes. `Pool` itself is the serial pool."""

import pickle
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Seeds
from ..model import Evaluation, Model

# A slow batch is done in rounds of about this length, so that a signal is soon heeded.
_ROUND_SECONDS = 5.0


class Task(Protocol):
    def __call__(self, model: Model) -> Any: ...


class Whole(NamedTuple):
    """A task: evaluate these points."""

    points: Floats
    seeds: Seeds

    def __call__(self, model: Model) -> Evaluation:
        return model.evaluate(*self)


class Brief(Whole):
    """The same, leaving out the residuals, which are most of a reply."""

    def __call__(self, model: Model) -> Evaluation:
        return Evaluation(*model.evaluate(*self)[:2])


class Jobs(NamedTuple):
    """A task: work that needs no model."""

    jobs: Sequence[Callable[[], Any]]

    def __call__(self, model: Model) -> list[Any]:
        return [job() for job in self.jobs]


class Shares(NamedTuple):
    """A task: tally some parts of a few points' evaluations."""

    pieces: list[tuple[Floats, int, range]]

    def __call__(self, model: Model) -> list[NDArray[np.int64]]:
        return [model.tally(*piece) for piece in self.pieces]


class Reply(NamedTuple):
    result: Any
    seconds: float  # that the task took
    cpu_seconds: float  # that the worker has used since its last reply
    failure: str | None = None


class WorkerError(ChildProcessError):
    """A worker raised an exception, or died."""


class Worker:
    """What a worker process does with each message. The model stays resident."""

    def __init__(self, cpu_start: float = 0.0) -> None:
        self._cpu = cpu_start

    def __call__(self, message: bytes | Task) -> Reply:
        start, result, failure = time.perf_counter(), None, None
        try:
            if isinstance(message, bytes):
                self._model: Model = pickle.loads(message)
            else:
                result = message(self._model)
        except BaseException:  # even sys.exit must reach the master, or it would wait for ever
            failure = traceback.format_exc()
        before, self._cpu = self._cpu, time.process_time()
        return Reply(result, time.perf_counter() - start, self._cpu - before, failure)


class Pool:
    """Evaluates in this process. Subclasses give a `_worker_count`, and `_run` tasks."""

    def __init__(self) -> None:
        self.calls = 0
        self.worker_cpu_seconds = 0.0
        self.between_rounds: Callable[[], None] = lambda: None
        self._seconds_a_call: float | None = None

    def __str__(self) -> str:
        return "1 process"

    def load(self, model: Model) -> None:
        self._model = model
        self._parts = model.parts
        self._seconds_a_call = None

    def evaluate(self, points: Floats, seeds: Seeds, residuals: bool = True) -> Evaluation:
        if len(points) == 0:
            columns = len(self._model.sampled) + len(self._model.integrated)
            return Evaluation(np.empty(0), np.empty((0, columns)))
        results: list[Evaluation] = []
        done = 0
        while done < len(points):
            self.between_rounds()
            workers = self._worker_count(len(points) - done)
            rows = slice(done, min(done + self._round_length(workers), len(points)))
            batch = (Whole if residuals else Brief)(points[rows], seeds[rows])
            results += self._round(batch, workers)
            self.calls += rows.stop - done
            done = rows.stop
        if not residuals:
            results = [Evaluation(*result[:2]) for result in results]
        if len(results) == 1:
            return results[0]
        return Evaluation(*(np.concatenate(field) for field in zip(*results, strict=True)))

    def map(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        self.between_rounds()
        shares = split(len(jobs), self._workers_at_hand())
        replies = self._collect([Jobs(jobs[share]) for share in shares])
        return [result for reply in replies for result in reply.result]

    def close(self) -> None:
        """Let the workers go."""

    def _worker_count(self, calls: int) -> int:
        """How many tasks to make of this many calls."""
        return 1

    def _workers_at_hand(self) -> int:
        return self._worker_count(1)

    def _run(self, tasks: Sequence[Task]) -> list[Reply]:
        return [self._run_here(task) for task in tasks]

    def _run_here(self, task: Task) -> Reply:
        start = time.perf_counter()
        return Reply(task(self._model), time.perf_counter() - start, 0.0)

    def _round_length(self, workers: int) -> int:
        if self._seconds_a_call is None:
            return workers
        return workers * max(int(_ROUND_SECONDS / self._seconds_a_call), 1)

    def _round(self, batch: Whole, workers: int) -> list[Evaluation]:
        """Equal shares for all workers; a divisible model's left-over points are split in parts."""
        points, seeds = batch
        whole = len(points) - (len(points) % workers if self._parts > 1 else 0)
        replies = self._collect([type(batch)(points[s], seeds[s]) for s in split(whole, workers)])
        if whole:
            self._note_pace(sum(reply.seconds for reply in replies) / whole)
        results = [reply.result for reply in replies]
        if whole < len(points):
            results += self._share(Whole(points[whole:], seeds[whole:]), workers)
        return results

    def _note_pace(self, seconds_a_call: float) -> None:
        """The estimate rises slowly, so that one pre-empted batch does not mislead it."""
        ceiling = 1.2 * (self._seconds_a_call or seconds_a_call)
        self._seconds_a_call = max(min(seconds_a_call, ceiling), 1e-9)

    def _share(self, batch: Whole, workers: int) -> list[Evaluation]:
        points, seeds = batch
        plan = divide(len(points), self._parts, workers)
        tasks = [Shares([(points[i], int(seeds[i]), parts) for i, parts in own]) for own in plan]
        totals: dict[int, Any] = defaultdict(int)
        for own, reply in zip(plan, self._collect(tasks), strict=True):
            for (i, _), tally in zip(own, reply.result, strict=True):
                totals[i] += tally
        model = self._model
        return [model.finish(point, totals[i]) for i, point in enumerate(points)]

    def _collect(self, tasks: Sequence[Task]) -> list[Reply]:
        return self._accept(self._run(tasks)) if tasks else []

    def _accept(self, replies: list[Reply]) -> list[Reply]:
        for reply in replies:
            self.worker_cpu_seconds += reply.cpu_seconds
            if reply.failure:
                raise WorkerError(f"a worker failed:\n{reply.failure}")
        return replies


def split(count: int, workers: int) -> list[slice]:
    """At most `workers` runs that cover `count` items, none empty, within one item of equal."""
    edges = [count * worker // workers for worker in range(workers + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]


def divide(points: int, parts: int, workers: int) -> list[list[tuple[int, range]]]:
    """For each worker, the points that it works on and its parts of each."""
    return [
        [
            (point, range(max(run.start - point * parts, 0), min(run.stop - point * parts, parts)))
            for point in range(run.start // parts, (run.stop - 1) // parts + 1)
        ]
        for run in split(points * parts, workers)
    ]
