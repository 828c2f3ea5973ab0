"""What comes before a fit: `init`, `check` and `mock`."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .config.objects import as_written
from .config.reading import overridden
from .configuration import Source, kind_named, load_config
from .drafts import write_draft
from .errors import InputError
from .model import DEFAULT_KIND, Model, kind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .config.sampler import SamplerConfig

File = str | PathLike[str]

# What a fit costs, from the fits of benchmarks.posterior
START_CALLS, CALLS_PER_PARAMETER = 4000, 150  # for the pilot, optimiser, burn-in and evidence
TAU, STRETCH_TAU_PER_PARAMETER = 3, 170
REFINING = 1.3  # of the cost of a call, on average
REPORT_SECONDS, LEARNING_SECONDS_PER_PARAMETER = 8, 0.7
TIMED_SECONDS = 0.2


class Written(NamedTuple):
    """A config that `init` wrote. It can stand wherever a path can."""

    path: Path
    notes: str  # what was found and chosen, a line each

    def __fspath__(self) -> str:
        return str(self.path)


class Checked(NamedTuple):
    name: str
    notes: str  # what will be fitted and what it will cost, a line each
    figure: "Figure | None"


def init(
    files: File | Sequence[File],
    output: File = ".",
    settings: Mapping[str, Any] | None = None,
    *,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
) -> Written:
    """Write a commented config for a galaxy's data files, with ranges guessed from them.

    - `files`: one path or several. Images of several bands give one joint config.
    - `output`: a .yaml file, or a folder for one. Masks, PSFs and noise maps go beside it.
    - `settings`: a part of a config, such as {"target": {"distance": 70 * u.Mpc}}. Its `data` may
      be a list, with a section for each image.
    - `overrides`: strings such as "sampler.seed=2", laid over the config.
    - `overwrite`: whether files of the same names may be replaced.

    Returns the config's `path`, and `notes` on what was chosen. It can stand for the path.
    """
    from .data.targets import file_stem

    listed = [files] if isinstance(files, str | PathLike) else files
    sources = [Path(file).expanduser().absolute() for file in listed]
    if not sources:
        raise InputError("name a data file")
    stated = as_written(settings or {}, None)
    name = sources[0].name.partition(".fit")[0].removesuffix(sources[0].suffix)
    if sources[1:] and names_a_config(Path(output)):
        name = Path(output).stem
    given = {"data": {}, "target": {}, **stated, "name": stated.get("name") or name}
    given = overridden(given, overrides)
    given["model"] = kind_named(given.get("model") or DEFAULT_KIND)
    path = Path(output).expanduser()
    if not names_a_config(path):
        path /= f"{file_stem(str(given['name']))}.yaml"
    draft = kind(given["model"]).draft(sources, given, file_stem(path.stem))
    write_draft(draft, path, overwrite)
    return Written(path, draft.notes)


def names_a_config(output: Path) -> bool:
    return output.suffix.lower() in (".yaml", ".yml")


def check(config: Source, overrides: Sequence[str] = ()) -> Checked:
    """Validate a config and its data, draw what will be fitted and estimate the cost.

    - `config`: the path of a YAML file, or a mapping that may hold arrays, HDUs, Tables and
      Quantities.
    - `overrides`: strings such as "sampler.seed=2", laid over the config.

    Returns the target's `name`, `notes` as text, and a matplotlib `figure`.
    """
    from .inference.sampler import walker_count
    from .problem import load
    from .report import style

    problem = load(config, overrides)
    model, settings = problem.uncalibrated, problem.config.sampler
    walkers = walker_count(model, settings)
    seconds = _seconds_per_call(model.stand_in())
    cost = _fit_seconds(model, settings, walkers, seconds)
    with style.applied():
        inspection = kind(problem.config.model).inspect(problem.config, problem.data, model)
    refining = ", and more if the fit refines its grid" if _is_gridded(model) else ""
    lines = [
        *(inspection.notes.splitlines() if inspection else []),
        f"{len(model.sampled) + len(model.integrated)} free parameters, {walkers} walkers.",
        f"A likelihood call takes {1e3 * seconds:.3g} ms{refining}.",
        f"An ESS of {settings.ess} needs about {_duration(cost)} of CPU.",
    ]
    return Checked(problem.config.name, "\n".join(lines), inspection.figure if inspection else None)


def _is_gridded(model: Model) -> bool:
    return not model.noisy and model.refined() is not None


def _fit_seconds(model: Model, settings: "SamplerConfig", walkers: int, call: float) -> float:
    from .inference.convergence import LENGTH_IN_TAU

    d = len(model.sampled)
    tau = TAU if settings.moves == "auto" else STRETCH_TAU_PER_PARAMETER * d
    calls = START_CALLS + CALLS_PER_PARAMETER * d + tau * max(settings.ess, LENGTH_IN_TAU * walkers)
    call *= REFINING if _is_gridded(model) else 1
    return calls * call + REPORT_SECONDS + LEARNING_SECONDS_PER_PARAMETER * d


def _seconds_per_call(model: Model) -> float:
    """At the model's guesses if it has any, as the prior's extremes can cost ten times more."""
    from .inference import priors

    rng, count, guesses = np.random.default_rng(0), 1, model.guesses()
    model = model.reparameterised() if len(guesses) else model
    while True:
        if len(guesses):
            points = guesses[np.arange(count) % len(guesses)]
        else:
            points = priors.draw(model, count, rng)
        seeds = np.arange(count, dtype=np.uint64)
        start = time.process_time()
        model.evaluate(points, seeds)
        if (elapsed := time.process_time() - start) > TIMED_SECONDS / 2 or count > 1000:
            return elapsed / count
        count *= 4


def _duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds > 5400 else (60, "min") if seconds > 90 else (1, "s")
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"


def mock(
    config: Source,
    folder: File,
    truth: Mapping[str, float] | None = None,
    *,
    seed: int = 0,
    noise: bool = True,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
) -> Path:
    """Write data made from known parameters, and a config that fits them.

    - `config`: the path of a YAML file, or a mapping that may hold arrays, HDUs, Tables and
      Quantities.
    - `folder`: where they go.
    - `truth`: values in each parameter's own unit, laid over the config's `truth`.
    - `seed`, `noise`: the noise's seed, and whether to add any.
    - `overrides`: strings such as "sampler.seed=2", laid over the config.
    - `overwrite`: whether files of the same names may be replaced.

    Returns the new config's path.
    """
    if seed < 0:
        raise InputError(f"the seed is {seed}; give one of 0 or more")
    loaded = load_config(config, overrides)
    rng = np.random.default_rng(seed) if noise else None
    made = kind(loaded.model).simulate(loaded, {**loaded.truth, **(truth or {})}, rng)
    contents = {"name": loaded.name, **loaded.model_dump(exclude_defaults=True), **made.contents}
    text = json.dumps(contents["truth"], indent=1, default=float) + "\n"
    files = {**made.files, "truth.json": lambda file: file.write_text(text)}
    path = Path(folder).expanduser() / "config.yaml"
    write_draft(replace(made, contents=contents, files=files), path, overwrite)
    return path
