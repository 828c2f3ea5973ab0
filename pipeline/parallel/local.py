"""A pool of this process and workers on the same machine.

Workers are fresh interpreters, not forks, so they are safe beside a notebook's threads; and they
never import the caller's script, so it needs no `__main__` guard. A model that the script
defines reaches them by value.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

import cloudpickle

from ..model import Model
from . import signals
from .pools import Pool, Reply, Task, Worker, WorkerError
from .resources import ONE_THREAD

_LEAST_SHARE_SECONDS = 1e-3  # less work than this is not worth waking a worker for
_START_SECONDS = 0.5  # about what a worker's imports cost


class _Process:
    def __init__(self) -> None:
        self.link, far_end = Pipe()
        self.model: bytes | None = None  # the last one sent
        self.busy = True  # it replies once when it has started
        code = f"from {__name__} import serve; serve({far_end.fileno()})"
        path = os.pathsep.join(folder or os.curdir for folder in sys.path)
        with far_end, signals.blocked():
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                stdin=subprocess.PIPE,
                pass_fds=[far_end.fileno()],
                env=os.environ | ONE_THREAD | {"PYTHONPATH": path},
            )

    def send(self, message: bytes | Task) -> None:
        self.busy = True
        with suppress(ConnectionError):  # `receive` reports the death
            self.link.send(message)

    def receive(self) -> Reply:
        try:
            reply: Reply = self.link.recv()
        except (EOFError, ConnectionError):
            raise WorkerError(f"a worker died with status {self.process.wait()}") from None
        self.busy = False
        return reply

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.link.close()


class LocalPool(Pool):
    """Starts workers once there is work for them, and computes alone until they are ready."""

    def __init__(self, processes: int) -> None:
        super().__init__()
        self._size = processes
        self._workers: list[_Process] = []
        self._ready: list[_Process] = []
        self._busy_seconds = 0.0

    def __str__(self) -> str:
        return f"up to {self._size} processes" if self._size > 1 else super().__str__()

    def load(self, model: Model) -> None:
        super().load(model)
        self._pickled = cloudpickle.dumps(model)
        self._ready = []

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()

    def _worker_count(self, calls: int) -> int:
        seconds = calls * (self._seconds_a_call or 0.0)
        wanted = min(self._size, calls * self._parts, int(seconds / _LEAST_SHARE_SECONDS))
        if wanted < 2:
            return 1
        if len(self._ready) < wanted - 1 and self._busy_seconds > _START_SECONDS:
            self._recruit(wanted - 1, wait=seconds > _START_SECONDS)
        return min(wanted, len(self._ready) + 1)

    def _workers_at_hand(self) -> int:
        return len(self._ready) + 1

    def _recruit(self, count: int, *, wait: bool) -> None:
        """Move each worker on towards holding the model; all the way, if `wait`."""
        while len(self._workers) < count:
            self._workers.append(_Process())
        for worker in self._workers:
            if worker.busy and (wait or worker.link.poll()):
                self._accept([worker.receive()])
            if not worker.busy and worker.model is not self._pickled:
                worker.model = self._pickled
                worker.send(self._pickled)
        for worker in self._workers:
            if worker.busy and wait:
                self._accept([worker.receive()])
        self._ready = [worker for worker in self._workers if not worker.busy]

    def _run(self, tasks: Sequence[Task]) -> list[Reply]:
        helpers = self._ready[: len(tasks) - 1]
        for worker, task in zip(helpers, tasks[:-1], strict=True):
            worker.send(task)
        own = self._run_here(tasks[-1])  # the longest, as this process has a head start
        self._busy_seconds += own.seconds
        return [*(worker.receive() for worker in helpers), own]


def serve(descriptor: int) -> None:
    """A worker's life."""
    threading.Thread(target=_die_with_parent, daemon=True).start()
    link, worker = Connection(descriptor), Worker()
    with suppress(EOFError, ConnectionError):
        link.send(Reply(None, 0.0, 0.0))
        while True:
            link.send(worker(link.recv()))


def _die_with_parent() -> None:
    """Standard input is a pipe that only the parent holds, and it writes nothing."""
    os.read(0, 1)
    os._exit(0)
