"""Models that try the pools and the stall watch, and a `dustlane` command that fits them.

    python toys.py MODEL fit CONFIG -o RUN

MODEL names a class here, or is `real`. The report, which takes seconds, is left out.
"""

import json
import os
import signal
import sys
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np

from dustlane.model import Evaluation, Model, kind, kind_names
from dustlane.parameters import ParameterSet, Prior, Slot


class Ball(Model):
    """A unit Gaussian in three dimensions."""

    parameters = ParameterSet([Slot(name, Prior("uniform", -10, 10)) for name in "xyz"], {})
    sampled = parameters.free

    def evaluate(self, points, seeds):
        return Evaluation(-(points**2).sum(axis=1) / 2, points.copy())


class Slow(Ball):
    def evaluate(self, points, seeds):
        time.sleep(2e-4 * len(points))
        return super().evaluate(points, seeds)


class Telltale(Ball):
    """Reports who evaluated it, and with how many threads."""

    def __init__(self, label=0.0):
        self.label = label

    def evaluate(self, points, seeds):
        from threadpoolctl import threadpool_info

        time.sleep(0.01 * len(points))
        threads = max(library["num_threads"] for library in threadpool_info())
        return Evaluation(
            points[:, 0], np.tile([os.getpid(), threads, self.label], (len(points), 1))
        )


class Photons(Ball):
    """Noisy and divisible: each part draws from a stream of its own."""

    noisy = True
    parts = 7

    def tally(self, point, seed, parts):
        return np.array([sum(hash((seed, part)) % 1000 for part in parts)])

    def finish(self, point, tally):
        return Evaluation(-(point @ point) / 2 + tally * 1e-4, point[None].copy())

    def evaluate(self, points, seeds):
        rows = [
            self.finish(point, self.tally(point, int(seed), range(self.parts)))
            for point, seed in zip(points, seeds, strict=True)
        ]
        return Evaluation(*map(np.concatenate, zip(*rows, strict=True)))


class Lucky(Ball):
    """One batch has a call so lucky that no later proposal beats it."""

    noisy = True
    batches_to_luck = 2400

    def evaluate(self, points, seeds):
        result = super().evaluate(points, seeds)
        self.batches_to_luck -= 1
        result.log_likelihood[0] += 60 * (self.batches_to_luck == 0)
        return result


class Luckless(Lucky):
    batches_to_luck = 0


class Raises(Slow):
    """Fails in any process but the one that made it."""

    def __init__(self):
        self.home = os.getpid()

    def evaluate(self, points, seeds):
        if os.getpid() != self.home:
            self.fail()
        return super().evaluate(points, seeds)

    def fail(self):
        raise ZeroDivisionError("a toy's own fault")


class Exits(Raises):
    def fail(self):
        sys.exit(0)


class Dies(Raises):
    def fail(self):
        os.kill(os.getpid(), signal.SIGKILL)


class PhotonsFail(Photons, Raises):
    def tally(self, point, seed, parts):
        if len(parts) < self.parts and parts.start > 0:
            self.fail()
        return super().tally(point, seed, parts)


def write_report(run):
    summary = {"converged": bool(run.history("converged", run.steps)), "steps": run.steps}
    (run.path / "summary.json").write_text(json.dumps(summary))


@contextmanager
def fitting(name):
    stubs = {
        "dustlane.report.build": SimpleNamespace(write_report=write_report),
        "dustlane.report.summary": SimpleNamespace(format_table=str),
    }
    with ExitStack() as stack:
        for module, stub in stubs.items():  # patch.dict would also undo the imports made meanwhile
            real = sys.modules.get(module)
            sys.modules[module] = stub
            stack.callback(
                *((sys.modules.__setitem__, module, real) if real else (sys.modules.pop, module))
            )
        if name != "real":
            for method, stub in {"read_data": dict, "build": globals()[name]}.items():
                for real in map(kind, kind_names()):
                    stack.enter_context(mock.patch.object(real, method, lambda *_, s=stub: s()))
        yield


if __name__ == "__main__":
    import toys  # so that workers can import what they unpickle

    from dustlane.cli import main

    with toys.fitting(sys.argv[1]):
        sys.exit(main(sys.argv[2:]))
