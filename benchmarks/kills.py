"""SIGKILL a fit at random moments, read it with stock emcee meanwhile, and resume it.

python -m benchmarks.kills [--kills 200] [--seed 0]
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from emcee.backends import HDFBackend

import dustlane
from dustlane.store import chain as store

MOST_STEPS = 100_000
PATIENT_EVERY = 20  # these kills meet the shipped commit interval; the rest, a far shorter one


class Tally(NamedTuple):
    kills: int
    live_reads: int
    finished_runs: int
    worst_loss_seconds: float


def write_small_galaxy(folder):
    """A config whose fit takes about a second: 60 velocities of a rigidly rotating disc."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-8, 8, (2, 60))
    rows = np.c_[
        x, y, 150 * y / np.hypot(np.hypot(x / 0.6, y), 3) + rng.normal(0, 4, 60), x * 0 + 4
    ]
    np.savetxt(folder / "table.csv", rows, "%.4f", ",", header="x,y,v,dv", comments="")
    (folder / "config.yaml").write_text(
        "model: rotation\n"
        "data: {table: table.csv}\n"
        "target: {pa: 0, axis_ratio: 0.6, r_eff: 5}\n"
        "rotation: {curve: polynomial, order: 2, residuals: independent, expansion: false}\n"
        "sampler: {ess: 2000, seed: 1}\n"
    )
    return folder / "config.yaml"


def victim(config, run, append_times, patient):
    """Frequent commits put many kills inside a write; slow steps show what a kill loses."""
    append = store.ChainWriter.append

    def timed_append(chain, step):
        append_times[chain.steps] = time.monotonic()
        append(chain, step)
        time.sleep(0.03 * patient)

    store.ChainWriter.append = timed_append
    if not patient:
        store.COMMIT_SECONDS = 0.002
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    dustlane.fit(config, run, workers=1)


def check_with_emcee(run, expected):
    """Stock emcee must see a prefix of the unbroken chain. Returns whether it saw any step."""
    if not (run / "chain.h5").exists():
        return False
    backend = HDFBackend(run / "chain.h5", read_only=True)
    if backend.iteration == 0:
        return False
    seen = backend.get_chain()
    np.testing.assert_array_equal(seen, expected[: len(seen)])
    return True


def kill_repeatedly(folder, kills, seed):
    """Raises if a run cannot be read or resumed, or strays from the unbroken chain."""
    config = write_small_galaxy(folder)
    expected = dustlane.fit(config, folder / "unbroken", workers=1).read("values")
    forks, rng = multiprocessing.get_context("fork"), np.random.default_rng(seed)
    done = reads = finished = 0
    loss = 0.0
    while done < kills:
        run, patient = folder / f"run{finished}", done % PATIENT_EVERY == PATIENT_EVERY // 2
        append_times = forks.RawArray("d", MOST_STEPS)
        child = forks.Process(target=victim, args=(config, run, append_times, patient))
        child.start()
        # Every other kill waits for a step, or on a busy machine all would fall before the first.
        while done % 2 and child.is_alive() and not np.frombuffer(append_times).any():
            time.sleep(0.005)
        deadline = time.monotonic() + (rng.uniform(2.5, 5) if patient else rng.exponential(0.15))
        while time.monotonic() < deadline:
            reads += check_with_emcee(run, expected)
            time.sleep(0.02)
        child.kill()
        killed_at = time.monotonic()
        child.join()
        assert child.exitcode in (0, -9), f"a resumed fit ended with status {child.exitcode}"
        done += child.exitcode == -9
        check_with_emcee(run, expected)
        steps = dustlane.open_run(run).steps if (run / "chain.h5").exists() else 0
        loss = max(loss, killed_at - (append_times[steps] or killed_at))
        if steps == len(expected) or done == kills:
            resumed = dustlane.fit(config, run, workers=1)
            np.testing.assert_array_equal(resumed.read("values"), expected)
            assert resumed.summary["converged"]
            finished += 1
    return Tally(done, reads, finished, loss)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tally = kill_repeatedly(Path(folder), arguments.kills, arguments.seed)
    print(f"{tally.kills} kills: every run was readable, and resumed")
    print(f"{tally.finished_runs} finished runs equal the unbroken chain bit for bit")
    print(f"{tally.live_reads} reads of a live run by stock emcee, all right")
    print(f"worst loss: {tally.worst_loss_seconds:.1f} s of steps")


if __name__ == "__main__":
    main()
