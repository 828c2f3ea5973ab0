"""Pictures of a cut-out."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Affine2D, ScaledTranslation

from ..arrays import Floats
from ..data.observation import Observation

ARROW = 0.17  # inches


def show_image(axes: Axes, image: Floats, observation: Observation, **imshow: Any) -> AxesImage:
    """On the image's own pixels, in arcsec from the target. Masked pixels are blank."""
    rows, columns = image.shape
    x, y = observation.centre
    edges = np.array([-x, columns - x, -y, rows - y]) - 0.5
    left, right, bottom, top = edges * observation.pixel_scale
    shown = np.ma.masked_array(image, ~observation.good)
    return axes.imshow(shown, origin="lower", extent=(left, right, bottom, top), **imshow)


def draw_compass(axes: Axes, observation: Observation) -> None:
    """North and east, in the top left corner."""
    directions = (observation.sky_to_pixels / np.linalg.norm(observation.sky_to_pixels, axis=0)).T
    letters = (ARROW + 0.07) * directions
    leftmost, highest = min(0, *letters[:, 0]), max(0, *letters[:, 1])
    inches = (
        Affine2D().translate(0.1 - leftmost, -0.1 - highest)
        + axes.figure.dpi_scale_trans
        + ScaledTranslation(0, 1, axes.transAxes)  # type: ignore[arg-type]
    )
    look: dict[str, Any] = {
        "color": "white",
        "transform": inches,
        "path_effects": [withStroke(linewidth=2, foreground="black")],
        "in_layout": False,
    }
    tips = ARROW * directions
    axes.plot(*np.array([tips[0], (0, 0), tips[1]]).T, scalex=False, scaley=False, **look)
    for letter, (x, y) in zip("EN", letters, strict=True):
        axes.text(x, y, letter, ha="center", va="center", size=7, **look)
