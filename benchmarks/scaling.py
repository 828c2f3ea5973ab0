"""What more cores and ranks gain, and what checkpoints and diagnostics cost. Needs a quiet machine.

python -m benchmarks.scaling [cores] [cheap] [upkeep] [ranks] [whole]

The default is all but `whole`, which takes as long again.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

import dustlane
from dustlane.model import Evaluation, Model
from dustlane.parallel import resources
from dustlane.parallel.local import LocalPool
from dustlane.parallel.pools import Pool
from dustlane.parameters import Parameter, Prior

ROOT = Path(__file__).parents[1]
CONFIG = ROOT / "configs" / "fgc79_mock" / "config.yaml"
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
WARM_STEPS, TIMED_STEPS, REPEATS = 40, 60, 5
USUAL_STEPS = 2000
PROPOSALS = 57


class Gaussian(Model):
    """Fifteen parameters. A call spins for `seconds`."""

    sampled = tuple(Parameter(f"x{i}", Prior("uniform", -10, 10)) for i in range(15))

    def __init__(self, seconds=0.0):
        self.seconds = seconds

    def evaluate(self, points, seeds):
        self.spend(self.seconds * len(points))
        return Evaluation(-(points**2).sum(axis=1) / 2, points)

    def spend(self, seconds):
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass


class Sleeper(Gaussian):
    """Shaped like the paper's images: 306 batches of photons, and a tally of 230 kB."""

    parts = 306
    spend = staticmethod(time.sleep)

    def tally(self, point, seed, parts):
        time.sleep(self.seconds * len(parts) / self.parts)
        return np.ones((2, 120, 120), np.int64)

    def finish(self, point, tally):
        return Evaluation(np.zeros(1), point[None])


class Enough(Exception):
    pass


def start(function, *arguments, ranks=1):
    """Call a function of this module in a new process, or on several ranks."""
    code = f"from benchmarks import scaling; scaling.{function}(*{arguments!r})"
    words = [*([MPIEXEC, "-n", str(ranks)] if ranks > 1 else []), sys.executable, "-c", code]
    return subprocess.Popen(words, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def result(process):
    return json.loads(process.communicate()[0])


def time_steps(run, workers):
    """Print the seconds a step of a real `fit` takes, once its workers are up."""
    from dustlane.store.chain import ChainWriter

    append, times = ChainWriter.append, []

    def timed(chain, step):
        append(chain, step)
        times.append(time.perf_counter())
        if len(times) > WARM_STEPS + TIMED_STEPS:
            print((times[-1] - times[WARM_STEPS]) / TIMED_STEPS)
            raise Enough

    ChainWriter.append = timed
    with suppress(Enough, ChildProcessError):
        dustlane.fit(CONFIG, run, overrides=["sampler.moves=stretch"], workers=workers)


def cores(folder):
    """Each way takes the same steps, from copies of one run.

    The best of the repeats counts, as a virtual machine's host may put both cores on one.
    """
    result(start("time_steps", str(folder / "begun"), 2))

    def resume(name, workers, ranks=1):
        shutil.copytree(folder / "begun", folder / name, dirs_exist_ok=True)
        return start("time_steps", str(folder / name), workers, ranks=ranks)

    seconds = {"one": [], "local": [], "mpi": []}
    for _ in range(REPEATS):
        seconds["one"].append(result(resume("a", 1)))
        seconds["local"].append(result(resume("a", 2)))
        seconds["mpi"].append(result(resume("a", 1, ranks=3)))
    one, local, mpi = map(min, seconds.values())
    ceiling = sum(one / result(process) for process in [resume("a", 1), resume("b", 1)])
    print(f"fgc79_mock, stretch move, one core: {1e3 * one:.1f} ms a step")
    print(
        "every repeat, in ms:", {way: np.round(1e3 * np.array(s), 1) for way, s in seconds.items()}
    )
    print(f"two local cores: {one / local:.2f} times one")
    print(f"mpiexec -n 3 on two cores: {one / mpi:.2f} times one")
    print(f"two separate fits at once (the machine's ceiling): {ceiling:.2f} times one")


def time_fit(run, workers):
    """Print the seconds from a cold start to convergence, and to the end of the report."""
    begin = time.time()
    finished = dustlane.fit(CONFIG, run, workers=workers)
    if resources.is_first_rank():
        first_of_report = (finished.path / "summary.json").stat().st_mtime
        print(json.dumps([first_of_report - begin, time.time() - begin]))


def whole(folder):
    """The default fit, in which learning the moves and drawing the report use one core."""
    one = np.array(result(start("time_fit", str(folder / "one"), 1)))
    print("default fit, one core: {:.0f} s to the summary, {:.0f} s with figures".format(*one))
    for name, workers, ranks in (("two local cores", 2, 1), ("mpiexec -n 3", 1, 3)):
        gain = one / result(start("time_fit", str(folder / name), workers, ranks=ranks))
        print("{}: {:.2f} times one to the summary, {:.2f} with figures".format(name, *gain))


def time_batches(pool, model, points, count):
    """Wall and CPU seconds of one batch, after as many to warm up."""
    batch = np.zeros((points, 15)), np.zeros(points, np.uint64), False
    pool.load(model)
    for _ in range(2):
        begin = np.array([time.perf_counter(), time.process_time()])
        for _ in range(count):
            pool.evaluate(*batch)
    return list(([time.perf_counter(), time.process_time()] - begin) / count)


def cheap(folder):
    for points in (PROPOSALS, 113):
        serial, _ = time_batches(Pool(), Gaussian(1e-5), points, 800)
        with closing(LocalPool(2)) as pool:
            local, _ = time_batches(pool, Gaussian(1e-5), points, 800)
        print(f"{points} calls of 10 microseconds, two cores: {serial / local:.2f} times one")


def upkeep(folder):
    """A free likelihood runs the real sampler and store; the dust model's cost is then added."""
    from dustlane.config.sampler import SamplerConfig
    from dustlane.parallel.signals import StopRequest
    from dustlane.session import Session
    from dustlane.store.chain import ChainWriter

    problem = dustlane.load(CONFIG)
    truth = np.tile([problem.config.truth[p.name] for p in problem.model.sampled], (1000, 1))
    begin = time.perf_counter()
    problem.model.evaluate(truth, np.zeros(len(truth), np.uint64))
    seconds_a_call = (time.perf_counter() - begin) / len(truth)

    class Watched(ChainWriter):
        """Upkeep is each append and commit, and all from a step's end to its check's."""

        seconds = mark = 0.0

        def append(self, step):
            self.charge(time.perf_counter(), super().append, step)

        def commit_if_due(self):
            if time.monotonic() >= self._due:
                self.charge(time.perf_counter(), self.commit)

        def record(self, name, **arrays):
            since = self.mark if name == "check" else time.perf_counter()
            self.charge(since, super().record, name, **arrays)

        def charge(self, since, action, *arguments, **keywords):
            before = self.seconds
            action(*arguments, **keywords)
            self.mark = time.perf_counter()
            self.seconds = before + self.mark - since

    model = Gaussian()
    for steps in (USUAL_STEPS, 10 * USUAL_STEPS):
        settings, pool = (
            SamplerConfig(walkers=113, moves="stretch", ess=10**9, max_steps=steps),
            Pool(),
        )
        with Watched.create(folder / f"{steps}.h5", [p.name for p in model.sampled]) as chain:
            begin = time.perf_counter()
            Session(settings, chain, pool, StopRequest(), 0.0).run(model)
            chain.charge(time.perf_counter(), chain.settle)
            fit = time.perf_counter() - begin + pool.calls * seconds_a_call / 2
        share = chain.seconds / fit
        print(f"checkpoints and diagnostics, {steps} steps: {share:.1%} of a fit on two cores")


def time_sleep(seconds):
    from dustlane.parallel.mpi import run_on_ranks

    def job(pool):
        print(json.dumps(time_batches(pool, Sleeper(seconds), PROPOSALS, 2)))

    run_on_ranks(job, resources.launched_ranks())


def ranks(folder, count=64, seconds=3.0):
    """Rank 0 counts as idle. In the projection all its CPU time, polls too, delays a batch."""
    wall, cpu = result(start("time_sleep", seconds, ranks=count))
    print(f"{count} ranks, {seconds:.0f} s an image: {PROPOSALS * seconds / count / wall:.0%} busy")
    for image in (41.0, 0.35):
        longest_share = np.ceil(PROPOSALS * Sleeper.parts / 255) * image / Sleeper.parts
        busy = PROPOSALS * image / 256 / (longest_share + 255 * cpu / (count - 1))
        print(f"projected to 256 ranks, {image} s an image: {busy:.0%} busy")


def main():
    parts = {part.__name__: part for part in (cores, cheap, upkeep, ranks, whole)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts)[:-1], metavar="PART")
    with tempfile.TemporaryDirectory() as folder, resources.one_thread():
        for name in parser.parse_args().parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    from benchmarks import scaling  # workers cannot import the models from __main__

    scaling.main()
