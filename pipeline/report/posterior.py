"""A run's samples, with the model that they belong to."""

import json
import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..configuration import parse_config
from ..errors import InputError
from ..inference import priors
from ..inference.convergence import FEWEST_STEPS, Diagnostics, diagnose
from ..inference.resolution import at_resolution
from ..parameters import Parameter
from ..store.provenance import changed_settings
from ..store.run import CONFIG, Run
from .constraints import count_modes, follows_prior, pressed_bound

BLOCK = 64  # steps read at a time
THINNED_SAMPLES = 150_000
SAVED_SAMPLES = 500_000
PRIOR_DRAWS = 10_000


class Posterior:
    """Chains here are [parameter, step, walker].

    Angles are sampled unwrapped. Here `turns` is added to them, to put the median in [0, period).
    A quick fit is `approximate`: the draws from its Gaussian stand in for one walker's steps.
    """

    def __init__(self, run: Run) -> None:
        self.run, self.config, self.data = run, run.config, run.data
        coarsest = run.build_model()
        self.model = at_resolution(coarsest, run.recall("resolution"))
        self.parameters = (*self.model.sampled, *self.model.integrated)
        self.names = tuple(parameter.name for parameter in self.parameters)
        _check_describes_chain(run, self.names)
        # Until there are steps to keep, the chain's second half stands in for them.
        self.start = run.burn_in if run.steps - run.burn_in >= FEWEST_STEPS else run.steps // 2
        self.quick = None if run.steps else run.recall("quick")
        self.approximate = self.quick is not None
        self.chain = self.quick["values"].T[:, :, None].copy() if self.quick else _read_chain(run)
        self.empty = not self.chain.size
        self.turns = np.array(list(map(_turns, self.parameters, self.kept)))
        self.chain[self.turns != 0] += self.turns[self.turns != 0, None, None]

    @cached_property
    def converged(self) -> bool:
        """At its last step, and to the ESS that is now asked for, which a resume may raise."""
        record, check = self.run.recall("converged"), self.run.recall("check")
        if record is None or self.approximate or int(record["steps"]) != self.run.steps:
            return False
        return check is None or not (check["ess"] < self.config.sampler.ess).any()

    @property
    def kept(self) -> Floats:
        return self.chain[:, self.start :]

    @cached_property
    def thinned(self) -> Floats:
        """Enough of the kept chain for any figure."""
        return np.ascontiguousarray(self.kept[:, :: math.ceil(self.kept[0].size / THINNED_SAMPLES)])

    @cached_property
    def diagnostics(self) -> list[Diagnostics]:
        if self.approximate:
            return [Diagnostics(*[math.nan] * len(Diagnostics._fields))] * len(self.names)
        return list(map(diagnose, self.kept))

    @cached_property
    def thin(self) -> int:
        """Thinning by half the shortest autocorrelation time loses next to nothing."""
        shortest = np.nan_to_num([each.tau for each in self.diagnostics], nan=1).min()
        return max(int(shortest / 2), math.ceil(self.kept[0].size / SAVED_SAMPLES))

    @cached_property
    def saved(self) -> Floats:
        """[parameter, row of samples.fits]"""
        return self.kept[:, :: self.thin].reshape(len(self.names), -1)

    def column(self, name: str) -> Floats:
        return np.ravel(self.kept[self.names.index(name)])

    def rng(self) -> np.random.Generator:
        """The same numbers each time, so that a run always gives the same report."""
        return np.random.default_rng(self.config.sampler.seed)

    def drawn_rows(self, count: int) -> NDArray[np.intp]:
        """Of `saved`, at random. Fewer are the first of more."""
        return np.resize(self.rng().permutation(self.saved.shape[1]), count)

    def draws(self, count: int) -> Floats:
        """[draw, parameter]"""
        return np.ascontiguousarray(self.saved[:, self.drawn_rows(count)].T)

    @cached_property
    def log_likelihood(self) -> Floats:
        """Of the kept samples, flat; of a quick fit's peak alone."""
        if self.quick:
            return np.ravel(self.quick["log_likelihood"])
        return self.run.read("log_likelihood", self.start).ravel()

    @cached_property
    def best(self) -> dict[str, float]:
        """The kept sample of highest likelihood, or a quick fit's peak."""
        if self.quick:
            return dict(zip(self.names, (self.quick["best"] + self.turns).tolist(), strict=True))
        index = self.log_likelihood.argmax()
        return {name: float(self.column(name)[index]) for name in self.names}

    @cached_property
    def follows_prior(self) -> list[str]:
        """The parameters of which the data say less than the prior does."""
        rng = self.rng()
        # Joint constraints, such as R_d >= R_s, reshape the sampled parameters' own priors.
        drawn = [*priors.draw(self.model, PRIOR_DRAWS, rng).T]
        drawn += [priors.ppf(each.prior, rng.random(PRIOR_DRAWS)) for each in self.model.integrated]
        columns = zip(self.names, self.thinned, drawn + self.turns[:, None], strict=True)
        return [name for name, samples, prior in columns if follows_prior(samples.ravel(), prior)]

    def pressed_bound(self, name: str) -> str | None:
        """A parameter that follows its prior fills its range, and presses on neither end."""
        index = self.names.index(name)
        as_sampled = self.thinned[index].ravel() - self.turns[index]
        prior = self.parameters[index].prior
        return None if name in self.follows_prior else pressed_bound(as_sampled, prior)

    def peaks(self, name: str) -> int:
        """Of the marginal posterior; in the logarithm, for a parameter with a log prior."""
        index = self.names.index(name)
        samples, prior = self.thinned[index].reshape(-1, 1), self.parameters[index].prior
        return count_modes(np.log(samples) if prior.kind == "log" else samples)

    @cached_property
    def follow_up(self) -> dict[str, Any]:
        """Further keys of the summary, from the fits that followed the main one."""
        keys: dict[str, Any] = {}
        for record in filter(None, map(self.run.recall, ("follow_up", "nested"))):
            for key, part in json.loads(record["json"].item()).items():
                keys[key] = keys[key] | part if keys.get(key) else part
        return keys

    @cached_property
    def truth(self) -> dict[str, float]:
        """A mock's known values of the chain's parameters; an angle's is that nearest the chain."""
        truth = {}
        for parameter in self.parameters:
            if (value := self.config.truth.get(parameter.name)) is not None:
                if period := parameter.period:
                    value += period * round((self.best[parameter.name] - value) / period)
                truth[parameter.name] = value
        return truth


def _check_describes_chain(run: Run, names: tuple[str, ...]) -> None:
    """An edited config.yaml would pair the samples with a model that did not give them."""
    sampled_with = parse_config(run.definition["config"], run.path)
    if changes := changed_settings(sampled_with, run.definition["given"], run.config):
        raise InputError(
            f"{run.path / CONFIG} is no longer its chain's config: {'; '.join(changes)}. "
            "Undo the edit, or fit the new config into another folder"
        )
    if names != run.names:
        raise InputError(
            f"{run.path} has other parameters than this version's model; report on it with "
            f"the dustlane that its {CONFIG} names"
        )


def _read_chain(run: Run) -> Floats:
    """In blocks, so that the chain is in memory only once."""
    walkers = run.read("values", 0, 1).shape[1] if run.steps else 0
    chain = np.empty((len(run.names), run.steps, walkers))
    for first in range(0, run.steps, BLOCK):
        block = run.read("values", first, first + BLOCK)
        chain[:, first : first + BLOCK] = block.transpose(2, 0, 1)
    return chain


def _turns(parameter: Parameter, samples: Floats) -> float:
    if not (parameter.period and samples.size):
        return 0.0
    return -parameter.period * math.floor(np.median(samples) / parameter.period)
