"""`dustlane check`"""

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import Exit, InputError

if TYPE_CHECKING:
    from ..protocol import Model

# Likelihood calls of the default sampler, from easy fits to hard: to start, and per unit of ESS
CALLS = ((100_000, 2), (100_000, 30))
TIMED_SECONDS = 0.2


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", type=Path, metavar="CONFIG")
    add("-o", "--output", type=Path, metavar="PICTURE", help="default: CONFIG_check.png, here")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a config key")


def run(arguments: Namespace) -> Exit:
    from .. import models, prepare
    from ..config import load_config
    from ..inference.sampler import walker_count
    from ..report import style

    picture = arguments.output or Path(f"{arguments.config.stem}_check.png")
    if picture.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"-o {picture}: name a .png, .pdf or .svg file")
    config = load_config(arguments.config, arguments.set)
    data = models.kind(config.model).read_data(config)
    model = models.kind(config.model).build(config, data)
    walkers = walker_count(model, config.sampler)
    seconds = _seconds_per_call(model)
    with style.applied():
        inspection = prepare.kind(config.model).inspect(config, data, model)
        picture.parent.mkdir(parents=True, exist_ok=True)
        inspection.figure.savefig(picture)
    refining = ", and more if the fit refines its grid" if model.refined() else ""
    ess = config.sampler.ess
    least, most = (_duration((start + each * ess) * seconds) for start, each in CALLS)
    print(
        f"{config.name}: the inputs are valid",
        *inspection.notes.splitlines(),
        f"{len(model.sampled) + len(model.integrated)} free parameters, {walkers} walkers.",
        f"A likelihood call takes {1e3 * seconds:.3g} ms{refining}.",
        f"An ESS of {ess} needs about {least} to {most} of CPU for such calls.",
        sep="\n  ",
    )
    print(f"Picture: {picture}")
    return Exit.DONE


def _seconds_per_call(model: "Model") -> float:
    import numpy as np

    from ..inference import priors

    rng, count = np.random.default_rng(0), 1
    while True:
        points, seeds = priors.draw(model, count, rng), np.arange(count, dtype=np.uint64)
        start = time.process_time()
        model.evaluate(points, seeds, False)
        if (elapsed := time.process_time() - start) > TIMED_SECONDS / 2 or count > 1000:
            return elapsed / count
        count *= 4


def _duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds > 5400 else (60, "min") if seconds > 90 else (1, "s")
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"
