"""Fits in this process and in memory, for the benchmarks of the sampler."""

import json
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from dustlane.inference.resolution import at_resolution
from dustlane.inference.sampler import sample
from dustlane.parallel.pools import Pool

from .memory import MemoryChain


class Fit(NamedTuple):
    converged: bool
    calls: int
    ess: float  # of the worst parameter
    tau: float
    names: tuple[str, ...]
    samples: np.ndarray  # [sample, parameter]
    model: object  # on the grid that the fit chose
    chain: MemoryChain


def fit(problem):
    chain, pool = MemoryChain(), Pool()
    with threadpool_limits(1):
        converged = [*sample(problem.model, problem.config.sampler, chain, pool)][-1].converged
    check = chain.recall("check")
    samples = np.concatenate(chain.read("values", int(chain.recall("burn_in")["steps"])))
    model = at_resolution(problem.model, chain.recall("resolution"))
    ess, tau = float(check["ess"].min()), float(check["tau"].max())
    return Fit(converged, pool.calls, ess, tau, problem.names, samples, model, chain)


def remembered(file, compute):
    """The result kept in a JSON file, so that an interrupted benchmark carries on."""
    if not file.exists():
        result = compute()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(result, indent=1))
    return json.loads(file.read_text())
