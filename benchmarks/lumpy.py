"""Are the intervals true on galaxies with arms and clumps? Default fits of SKIRT's views.

    python -m benchmarks.lumpy {r,galex_fuv,joint,layer} VIEW... [-o runs/lumpy]

A view is a folder with `truth.json` and a config of that name. `layer` tests each r view that has
no thick layer for one. Finished runs are kept, so an interrupted benchmark carries on.
"""

import argparse
import json
import math
from collections import defaultdict
from pathlib import Path

import numpy as np

import dustlane

OPACITY = 26_180 * 1.98841e33 / 3.085678e21**2  # kpc2 per solar mass, in V


def joint_truth(truth):
    r = truth["r"]
    rim = r["R_d"] / r["h_d"]
    area = 2 * math.pi * r["h_d"] ** 2 * (1 - (1 + rim) * math.exp(-rim))
    known = {"dust_mass": truth["tau_V"] * area / OPACITY, "tau_V": truth["tau_V"], "z_d": r["z_d"]}
    return known | ({"thick_share": truth["thick_share"]} if truth["thick_share"] else {})


def standing(row, truth):
    """Whether the truth is in the 68% and 95% intervals, the miss in sigma, and two ratios."""
    width = (row["p84"] - row["p16"]) / 2
    return (
        row["p16"] <= truth <= row["p84"],
        row["p2.5"] <= truth <= row["p97.5"],
        (row["median"] - truth) / width,
        width / row["median"],
        abs(row["median"] / truth - 1),
    )


def fit_view(view, which, folder):
    truth = json.loads((view / "truth.json").read_text())
    if which == "layer" and truth["thick_share"]:
        return None, {}
    config, extra = ("r", ["dust.thick=true"]) if which == "layer" else (which, [])
    run = dustlane.fit(
        view / f"{config}.yaml", folder / f"{view.name}_{which}", overrides=extra, workers=1
    )
    rows = run.summary["parameters"] | (run.summary["derived"] if which == "joint" else {})
    known = joint_truth(truth) if which == "joint" else truth[config]
    return run, {name: standing(rows[name], known[name]) for name in known if name in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["r", "galex_fuv", "joint", "layer"])
    parser.add_argument("views", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/lumpy"))
    arguments, results = parser.parse_args(), defaultdict(list)
    for view in arguments.views:
        run, found = fit_view(view, arguments.which, arguments.output)
        if run:
            layer = run.summary.get("thick_layer")
            factor = f", ln B = {layer['ln_bayes_factor']:+.1f}" if layer else ""
            cost = f"{run.cpu_seconds:.0f} CPU s, {run.likelihood_calls:,} calls"
            print(f"{view.name}: {run.state}, {cost}{factor}", flush=True)
        for name, row in found.items():
            results[name].append(row)
    results["all"] = [row for rows in results.values() for row in rows]
    print("\n| | Truths | In 68% | In 95% | rms miss (sigma) | Median width | Median error |")
    print("|---" * 7 + "|")
    for name, rows in results.items():
        inner, outer, miss, width, error = np.array(rows, float).T
        print(
            f"| {name} | {len(rows)} | {inner.mean():.0%} | {outer.mean():.0%} | "
            f"{np.sqrt(np.mean(miss**2)):.2f} | {np.median(width):.1%} | {np.median(error):.1%} |"
        )


if __name__ == "__main__":
    main()
