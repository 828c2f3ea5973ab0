"""Figures as files, and the one self-contained page that shows them."""

import base64
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from ..store.files import replacing
from . import style
from .findings import ReportFigure
from .summary import write_text

FORMATS = ("png", "pdf")
MOST_PIXELS = 2200  # along a PNG's longer side
QUICK_PNG = {"compress_level": 3}

log = logging.getLogger(__name__)


class Picture(NamedTuple):
    entry: ReportFigure
    png: str  # base64; empty if the figure could not be drawn
    inches: float


def save_figures(folder: Path, figures: Sequence[ReportFigure], stamp: str = "") -> list[Picture]:
    """A figure that fails is logged and marked on the page; the others are still drawn."""
    folder.mkdir(exist_ok=True)
    pictures = []
    with style.applied():
        for entry in figures:
            try:
                pictures.append(_save(folder, entry, stamp))
            except OSError:
                raise
            except Exception:
                log.exception("Could not draw the figure %s", entry.name)
                for suffix in FORMATS:
                    (folder / f"{entry.name}.{suffix}").unlink(missing_ok=True)
                pictures.append(Picture(entry, "", 0))
    return pictures


def _save(folder: Path, entry: ReportFigure, stamp: str) -> Picture:
    figure = entry.draw()
    if engine := figure.get_layout_engine():  # once, and not again for each format
        engine.execute(figure)
        figure.set_layout_engine(None)
    frame = _stamp(figure, stamp) if stamp else None
    dpi = min(figure.dpi, MOST_PIXELS // max(figure.get_size_inches()))
    with replacing(folder / f"{entry.name}.png") as draft:
        figure.savefig(draft, format="png", dpi=dpi, bbox_inches=frame, pil_kwargs=QUICK_PNG)
        png = base64.b64encode(draft.read_bytes()).decode()
    with replacing(folder / f"{entry.name}.pdf") as draft:
        figure.savefig(draft, format="pdf", bbox_inches=frame, metadata={"CreationDate": None})
    return Picture(entry, png, figure.get_figwidth())


def _stamp(figure: Figure, text: str) -> Bbox:
    """Figures travel without their page, so each says it itself, in a strip added below."""
    strip = 0.2  # inches
    width, height = figure.get_size_inches()
    figure.text(0.01, -0.5 * strip / height, text, color=style.RED, weight="bold", va="center")
    for legend in figure.legends:  # which would otherwise follow the edge down
        legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
    return Bbox.from_extents(0, -strip, width, height)


def write_page(path: Path, **content: Any) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_text(path, environment.get_template("page.html.j2").render(content))
