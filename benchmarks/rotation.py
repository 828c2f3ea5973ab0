"""The rotation model: agreement with Stan, speed beside plain emcee, coverage, bars and size.

python -m benchmarks.rotation stan FOLDER...   (each with config.yaml, table.csv and stan.json)
python -m benchmarks.rotation speed FOLDER
python -m benchmarks.rotation coverage [--mocks N]
python -m benchmarks.rotation smeared [--mocks N] [--set KEY=VALUE]...
python -m benchmarks.rotation kinms   (needs the package kinms)
python -m benchmarks.rotation bar
python -m benchmarks.rotation size
"""

import argparse
import json
import tempfile
import time
import tracemalloc
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from dustlane import load
from dustlane.configuration import load_config, parse_config
from dustlane.inference import priors
from dustlane.inference.convergence import diagnose
from dustlane.inference.sampler import sample
from dustlane.parallel.pools import Pool
from dustlane.rotation import model as rotation
from dustlane.rotation.kernel import Quadrature

from . import rotation_mocks as mocks
from .memory import MemoryChain

BEAM = 2.0  # arcsec
RADII = np.array([2.0, 4.0, 7.0, 10.0])


@dataclass
class Result:
    model: rotation.RotationModel
    chain: np.ndarray  # [step, walker, parameter], without the burn-in
    converged: bool
    calls: int
    seconds: float  # of CPU, from reading the data to the evidence
    log_evidence: float

    def column(self, name):
        return self.chain[..., self.names.index(name)].ravel()

    @property
    def names(self):
        return [p.name for p in (*self.model.sampled, *self.model.integrated)]

    def curves(self, radii, count=4000):
        flat = self.chain.reshape(-1, len(self.names))
        rows = flat[np.random.default_rng(0).permutation(len(flat))[:count]]
        drawn = [
            self.model.flow.curves(self.model.expand(dict(zip(self.names, r, strict=True))), radii)
            for r in rows
        ]
        return {name: np.array([each[name] for each in drawn]) for name in drawn[0]}


def fit(config):
    start = time.process_time()
    model = rotation.RotationModel(config, rotation.read_data(config))
    chain, pool = MemoryChain(), Pool()
    converged = [*sample(model, config.sampler, chain, pool)][-1].converged
    seconds = time.process_time() - start
    kept = chain.read("values", int(chain.recall("burn_in")["steps"]))
    evidence = chain.recall("evidence") or {"log_evidence": np.nan}
    return Result(model, kept, converged, pool.calls, seconds, float(evidence["log_evidence"]))


def mock_config(folder, galaxy, noise, count, rng, **sections):
    """A mock whose catalogue values are off by as much as their priors allow for."""
    x, y, dv = mocks.footprint(count)
    v = galaxy.velocities(x, y) + noise(x, y, dv, rng)
    sine = np.clip(np.sin(np.radians(galaxy.incl)) + rng.normal(0, 0.1), 0.2, 0.99)
    contents = {
        "model": "rotation",
        "data": {"table": mocks.write_table(Path(folder) / "mock.csv", x, y, v, dv)},
        "target": {"pa": galaxy.pa + rng.normal(0, 10), "axis_ratio": np.sqrt(1 - sine**2)},
        "sampler": {"ess": 400, "max_steps": 4000},
    }
    return parse_config(contents | sections, Path(folder))


def against_stan(folder, overrides=()):
    """Each quantity's offset from Stan's mean, in its sd, and the ratio of the sds."""
    stan = json.loads((folder / "stan.json").read_text())
    result = fit(load_config(folder / "config.yaml", overrides))
    pairs = [(result.column(name), row) for name, row in stan["parameters"].items()]
    for name, draws in result.curves(np.array(stan["radii_arcsec"]), 10_000).items():
        pairs += zip(draws.T, stan[name], strict=True)
    return np.array([[(x.mean() - r["mean"]) / r["sd"], x.std() / r["sd"]] for x, r in pairs]).T


def stan(arguments):
    for folder in arguments.folders:
        offsets, widths = against_stan(folder)
        print(
            f"{folder.name}: means within {abs(offsets).max():.3f} sd, "
            f"widths within {abs(widths - 1).max():.1%}"
        )


def plain_emcee(config, steps=6000, walkers=48):
    """The stretch move on all 12 parameters, from the best fit: smallest ESS, and CPU seconds."""
    import emcee
    from scipy.optimize import least_squares

    x, y, v, dv = np.loadtxt(config.data.table, delimiter=",", skiprows=1).T
    target, scale = config.target, 1.5 * config.target.r_eff
    means = np.r_[target.pa, np.sqrt(1 - target.axis_ratio**2), np.zeros(10)]
    widths = np.r_[10, 0.1, 0.5, 0.5, 50, 150, np.full(6, 1000)]

    def misfits(points):
        pa, sine, x_c, y_c, sigma, v_sys, *c = points.T[:, :, None]
        sin_pa, cos_pa = np.sin(np.radians(pa)), np.cos(np.radians(pa))
        east, north = (x - x_c) / scale, (y - y_c) / scale
        major = east * sin_pa + north * cos_pa
        minor = (east * cos_pa - north * sin_pa) / np.sqrt(1 - sine**2)
        r = np.sqrt(major**2 + minor**2)
        flow = major * (c[0] + r * (c[1] + r * c[2])) + minor * (c[3] + r * (c[4] + r * c[5]))
        variance = dv**2 + sigma**2
        return (v - v_sys - sine * flow) / np.sqrt(variance), variance

    def log_posterior(points):
        inside = (points[:, 1] > 0) & (points[:, 1] < 1) & (points[:, 4] > 0)
        z, variance = misfits(np.where(inside[:, None], points, means))
        total = np.sum(z**2 + np.log(variance), axis=1) + np.sum(
            ((points - means) / widths) ** 2, 1
        )
        return np.where(inside, -total / 2, -np.inf)

    start, rng = time.process_time(), np.random.default_rng(0)
    best = least_squares(
        lambda p: np.r_[misfits(np.r_[p[:4], 1, p[5:]][None])[0][0], (p - means) / widths],
        means,
        bounds=(-np.inf, np.r_[np.inf, 1, np.full(10, np.inf)]),
    ).x
    ball = np.r_[best[:4], 1, best[5:]] + 1e-4 * widths * rng.standard_normal((walkers, 12))
    sampler = emcee.EnsembleSampler(walkers, 12, log_posterior, vectorize=True)
    sampler.run_mcmc(emcee.State(ball, random_state=np.random.RandomState(0).get_state()), steps)
    seconds = time.process_time() - start
    return smallest_ess(sampler.get_chain(discard=steps // 10)), seconds


def smallest_ess(chain):
    return min(diagnose(column).ess for column in chain.transpose(2, 0, 1))


def speed(arguments):
    config = load_config(arguments.folders[0] / "config.yaml")
    result = fit(config)
    rates = []
    for name, (ess, seconds) in {
        "dustlane": (smallest_ess(result.chain), result.seconds),
        "plain emcee": plain_emcee(config),
    }.items():
        rates.append(ess / seconds)
        print(f"{name}: smallest ESS {ess:.0f} in {seconds:.2f} CPU s, {rates[-1]:.0f} a second")
    print(f"ratio {rates[0] / rates[1]:.1f}")


def truth_quantiles(result, galaxy):
    """Where the truth lies in each posterior, as the share of samples below it."""
    truth = {name: getattr(galaxy, name) for name in ("pa", "incl", "x_c", "y_c", "v_sys")}
    truth["pa"] += 360 * round((np.median(result.column("pa")) - galaxy.pa) / 360)
    curves = result.curves(RADII, 1000)
    return {
        "geometry": [np.mean(result.column(name) < value) for name, value in truth.items()],
        "v_rot": np.mean(curves["v_rot"] < galaxy.v_rot(RADII), axis=0),
        "v_exp": np.mean(curves["v_exp"] < galaxy.expansion * galaxy.v_rot(RADII), axis=0),
    }


def rates(quantiles):
    """Of the truth [mock, quantity] in the 68% and 95% intervals."""
    inside = [np.mean(abs(quantiles - 0.5) < level / 2, axis=1) for level in (0.68, 0.95)]
    return " ".join(f"{x.mean():.3f} +- {x.std() / np.sqrt(len(x)):.3f}" for x in inside)


def smeared_config(folder, seed, overrides=()):
    """A galaxy, its radius and its config. The beam is 2 arcsec wide; a third have no flux map."""
    rng = np.random.default_rng(seed)
    radius = BEAM * 3 * (10 / 3) ** rng.random()
    galaxy = replace(
        mocks.random_galaxy(rng),
        incl=rng.uniform(30, 75),
        r_turn=radius * 0.08 * 4 ** rng.random(),
        shape=list(mocks.SHAPES)[seed % 4],
    )
    pixel = BEAM / 2
    maps = mocks.smeared_maps(galaxy, radius, BEAM, pixel, rng, blurred_noise=seed // 4 % 2)
    if seed % 3 == 2:
        del maps["FLUX"]
    path = mocks.write_maps(Path(folder) / "maps.fits", pixel, {"BMAJ": BEAM / 3600}, **maps)
    contents = {"model": "rotation", "data": {"map": path}, "target": {"ra": 150, "dec": 2}}
    contents["sampler"] = {"ess": 200, "max_steps": 3000}
    return galaxy, radius, load_config(contents, overrides)


def smeared(arguments):
    found = []
    print("mock, shape, beams, points, CPU s; (median - truth) / sd of incl and of v_rot at radii")
    for seed in range(arguments.mocks):
        galaxy, radius, config = smeared_config(arguments.scratch, seed, arguments.set)
        result = fit(config)
        radii = np.array([BEAM / 4, BEAM / 2, BEAM, radius / 2, 0.8 * radius])
        draws = [result.column("incl"), *result.curves(radii, 1000)["v_rot"].T]
        errors = [
            x - truth for x, truth in zip(draws, [galaxy.incl, *galaxy.v_rot(radii)], strict=True)
        ]
        found.append([np.mean(x < 0) for x in errors])
        print(
            f"{seed:2} {galaxy.shape:13} {radius / BEAM:4.1f} {len(result.model.v):4} "
            f"{result.seconds:3.0f}{' ' if result.converged else '!'} incl {galaxy.incl:.0f}",
            *(f"{np.median(x):+5.1f}/{x.std():<4.1f}" for x in errors),
            flush=True,
        )
    for group, columns in {"incl": [0], "first beam": [1, 2, 3], "beyond": [4, 5]}.items():
        print(f"{group:12}", rates(np.array(found)[:, columns]))
    print(f"{'all':12}", rates(np.array(found)))


def against_kinms(folder):
    """Our velocities less the first moment of a KinMS cube, in km/s: with its beam, and without.

    KinMS's elliptical beam is a true Gaussian only at multiples of 45 degrees. By the cube's own
    WCS it turns from north to west, where the BPA of AIPS, Miriad and CASA turns to east.
    """
    from astropy.io import fits
    from astropy.wcs import WCS
    from kinms import KinMS

    radii, truth = np.linspace(0, 30, 3000), {"pa": 290.0, "incl": 65.0, "r_turn": 1.2}
    stem, speeds = str(Path(folder) / "kinms"), 220 * 2 / np.pi * np.arctan(radii / truth["r_turn"])
    KinMS(30, 30, 520, 0.25, 10, [3.0, 2.0, 45.0], nSamps=1_000_000).model_cube(
        truth["incl"], truth["pa"], gasSigma=10, sbProf=np.exp(-radii / 3), sbRad=radii,
        velRad=radii, velProf=speeds, intFlux=30, fileName=stem, ra=150, dec=2,
    )  # fmt: skip
    cube, header = fits.getdata(f"{stem}_simcube.fits", header=True)
    channels = WCS(header).spectral.pixel_to_world_values(np.arange(len(cube))) / 1000
    flux = cube.sum(axis=0)
    moment = np.tensordot(channels, cube, 1) / np.where(flux > 0.02 * flux.max(), flux, np.nan)
    cards = WCS(header).celestial.to_header()
    cards.update(BMAJ=header["BMAJ"], BMIN=header["BMIN"], BPA=-header["BPA"])
    maps = [fits.ImageHDU(moment, cards, "VEL"), fits.ImageHDU(flux, cards, "FLUX")]
    data = {"map": fits.HDUList([fits.PrimaryHDU(), *maps])}
    problem = load({"model": "rotation", "data": data, "rotation": {"curve": "arctan"}})
    model, data = problem.model, problem.data
    # KinMS centres the disc half a pixel and half a channel off its header's reference.
    truth |= {"x_c": -0.125, "y_c": 0.125, "v_sys": 5.0, "v_rot_max": 220.0}
    sharp = Quadrature.at(data["x"], data["y"])
    return [model.flow.velocities(truth, where) - data["v"] for where in (model.everywhere, sharp)]


def kinms(arguments):
    for name, misfit in zip(("beam", "no beam"), against_kinms(arguments.scratch), strict=True):
        print(
            f"{name}: rms {np.sqrt(np.mean(misfit**2)):.2f}, at most {abs(misfit).max():.1f} km/s"
        )


def coverage(arguments):
    noises = (mocks.seeing, mocks.arms, mocks.turbulence)
    print("residuals    of what      in 68%         in 95%")
    for residuals in ("correlated", "independent"):
        found, converged = [], 0
        for seed in range(arguments.mocks):
            rng = np.random.default_rng(seed)
            galaxy = replace(mocks.random_galaxy(rng), expansion=rng.normal(0, 0.1))
            options = {"residuals": residuals, "expansion": True}
            noise = noises[seed % len(noises)]
            result = fit(mock_config(arguments.scratch, galaxy, noise, 300, rng, rotation=options))
            found.append(truth_quantiles(result, galaxy))
            converged += result.converged
        groups = {group: np.array([each[group] for each in found]) for group in found[0]}
        groups["all"] = np.hstack(list(groups.values()))
        groups |= {noise.__name__: groups["all"][i::3] for i, noise in enumerate(noises)}
        for group, quantiles in groups.items():
            print(f"{residuals:12} {group:12}", rates(quantiles))
        print(f"{converged} of {arguments.mocks} converged", flush=True)


def bar(arguments):
    galaxy, radius = mocks.Galaxy(bar=60.0), np.array([3.0])
    print(
        f"truth at 3 arcsec: v_rot {galaxy.v_rot(3):.0f}, v_exp 0, v_2t {galaxy.v_2t(3):.0f}, "
        f"v_2r {galaxy.v_2t(3) / 2:.0f}, bar_angle {galaxy.bar_angle:.0f}"
    )
    for options in (
        {"bar": False, "expansion": True},
        {"bar": True},
        {"bar": True, "expansion": True},
    ):
        rng = np.random.default_rng(0)
        result = fit(
            mock_config(arguments.scratch, galaxy, mocks.white, 600, rng, rotation=options)
        )
        columns = result.curves(radius)
        if options["bar"]:
            columns["bar_angle"] = result.column("bar_angle")
        estimates = (f"{name} {np.median(x):.0f} +- {x.std():.0f}" for name, x in columns.items())
        print(f"{options}: ln Z {result.log_evidence:.1f},", ", ".join(estimates))


def size(arguments):
    for count in (400, 4000, 40_000):
        rng = np.random.default_rng(0)
        config = mock_config(arguments.scratch, mocks.Galaxy(), mocks.arms, count, rng)
        model = rotation.RotationModel(config, rotation.read_data(config))
        points = priors.draw(model, 32, rng)
        tracemalloc.start()
        start = time.process_time()
        model.evaluate(points, np.zeros(32, np.uint64))
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{len(model.v)} points: {seconds / 32 * 1e3:.2f} ms a call, {peak / 1e6:.2f} MB for "
            f"32 walkers; one N x N matrix is {8 * len(model.v) ** 2 / 1e6:.0f} MB"
        )
    rng = np.random.default_rng(0)
    result = fit(mock_config(arguments.scratch, mocks.Galaxy(), mocks.arms, 4000, rng, sampler={}))
    print(f"A default fit of 4,000 points: {result.calls} calls, {result.seconds:.0f} CPU s")


def main():
    tasks = {task.__name__: task for task in (stan, speed, coverage, smeared, kinms, bar, size)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--mocks", type=int, default=36)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    if arguments.task in ("stan", "speed") and not arguments.folders:
        parser.error(f"{arguments.task} needs a folder")
    with threadpool_limits(1), tempfile.TemporaryDirectory() as arguments.scratch:
        tasks[arguments.task](arguments)


if __name__ == "__main__":
    main()
