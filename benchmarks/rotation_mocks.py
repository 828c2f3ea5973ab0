"""Mock velocity fields that share no code, and no covariance, with the rotation model."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist


@dataclass(frozen=True)
class Galaxy:
    """A disc built from vectors in (east, north, away from us). Its side at pa + 90 is far."""

    pa: float = 60.0
    incl: float = 55.0
    x_c: float = 0.2
    y_c: float = -0.3
    v_sys: float = 20.0
    v_max: float = 220.0
    r_turn: float = 3.0
    expansion: float = 0.0  # as a share of the rotation
    bar: float = 0.0  # the peak of its tangential speed; the radial one is half of that
    bar_angle: float = 40.0

    def v_rot(self, r):
        return self.v_max * np.tanh(r / self.r_turn)

    def v_2t(self, r):
        return self.bar * (r / self.r_turn) * np.exp(1 - r / self.r_turn)

    def velocities(self, x, y):
        pa, incl = np.radians([self.pa, self.incl])
        major = np.array([np.sin(pa), np.cos(pa), 0])
        minor = np.array([np.cos(pa) * np.cos(incl), -np.sin(pa) * np.cos(incl), np.sin(incl)])
        pole = np.cross(major, minor)
        east, north = x - self.x_c, y - self.y_c
        position = np.column_stack([east, north, -(east * pole[0] + north * pole[1]) / pole[2]])
        r = np.linalg.norm(position, axis=1)
        outward = position / r[:, None]
        phase = 2 * (np.arctan2(position @ minor, position @ major) - np.radians(self.bar_angle))
        tangential = self.v_rot(r) - self.v_2t(r) * np.cos(phase)
        radial = self.expansion * self.v_rot(r) - self.v_2t(r) / 2 * np.sin(phase)
        return self.v_sys + tangential * np.cross(pole, outward)[:, 2] + radial * outward[:, 2]


def random_galaxy(rng):
    pa, incl, v_max, r_turn = rng.uniform([0, 35, 120, 2], [360, 70, 280, 6])
    return Galaxy(pa, incl, *rng.normal(0, [0.5, 0.5, 50]), v_max, r_turn)


def footprint(count, radius=12.0):
    """About `count` square spaxels in a circle: x, y and errors that grow outwards."""
    step = radius * np.sqrt(np.pi / count)
    half = int(radius / step)
    x, y = step * np.mgrid[-half : half + 1, -half : half + 1].reshape(2, -1)
    r = np.hypot(x, y) / radius
    return x[r <= 1], y[r <= 1], 3 + 6 * r[r <= 1] ** 2


def smoothed_noise(x, y, width, rng):
    """Unit noise on a footprint's grid: white noise, blurred by a Gaussian of that sigma."""
    step = np.diff(np.unique(x)).min()
    margin = int(4 * width / step) + 1
    column, row = (np.rint((axis - axis.min()) / step).astype(int) + margin for axis in (x, y))
    white = rng.standard_normal((row.max() + margin + 1, column.max() + margin + 1))
    impulse = np.pad([[1.0]], margin)
    gain = np.linalg.norm(gaussian_filter(impulse, width / step))
    return gaussian_filter(white, width / step)[row, column] / gain


def rough_noise(x, y, length, rng):
    """Unit noise with the correlation exp(-d / length), from the whole covariance matrix."""
    positions = np.column_stack([x, y])
    factor = np.linalg.cholesky(np.exp(-cdist(positions, positions) / length))
    return factor @ rng.standard_normal(len(x))


def white(x, y, dv, rng):
    return dv * rng.standard_normal(len(x))


def seeing(x, y, dv, rng):
    """The noise itself is blurred, as in a data cube."""
    return dv * (0.95 * smoothed_noise(x, y, 1.0, rng) + 0.31 * rng.standard_normal(len(x)))


def arms(x, y, dv, rng):
    """White noise, and smooth motions of 8 km/s."""
    return dv * rng.standard_normal(len(x)) + 8 * smoothed_noise(x, y, 2.0, rng)


def turbulence(x, y, dv, rng):
    """White noise, and rough motions of 8 km/s."""
    return dv * rng.standard_normal(len(x)) + 8 * rough_noise(x, y, 3.0, rng)


def write_table(path, x, y, v, dv):
    np.savetxt(path, np.column_stack([x, y, v, dv]), "%.4f", ",", header="x,y,v,dv", comments="")
    return path
