"""The surrogate's compiled network, against plain NumPy and finite differences."""

import importlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dustlane.inference.surrogate import Network
from dustlane.inference.target import stream
from rt_core._cpu import instruction_sets


def levels(first, second, third, y):
    def ramp(u):
        return (u + np.hypot(u, 1) - 1) / 2

    one = np.ones((len(y), 1))
    outer = ramp(np.c_[ramp(np.c_[one, y] @ first), one] @ second)
    return -((np.c_[one, y, outer] @ third) ** 2).sum(axis=1) / 2


@pytest.mark.parametrize("build", instruction_sets())
@given(d=st.integers(1, 40), count=st.integers(1, 30))
def test_levels_and_derivatives_match_the_formula(build, d, count):
    suffix = "" if build == "baseline" else f"_{build}"
    kernel, random = importlib.import_module(f"dustlane.inference._network{suffix}"), stream(d)
    arguments = [*Network.gaussian(d, random)[:3], random.normal(size=(count, d)).astype("f4")]
    run, by_level = kernel.Pass(*arguments), random.normal(size=count).astype("f4")
    np.testing.assert_allclose(run.levels, levels(*arguments), rtol=1e-4)

    derivatives = [*run.gradients(by_level), by_level[:, None] * run.slopes()]
    for i, derivative in enumerate(derivatives):
        step = 1e-6 * random.normal(size=derivative.shape)
        ahead, behind = (
            levels(*arguments[:i], arguments[i] + s, *arguments[i + 1 :]) for s in (step, -step)
        )
        terms = derivative * step
        assert terms.sum() == pytest.approx(
            by_level @ (ahead - behind) / 2, abs=1e-4 * np.abs(terms).sum()
        )
