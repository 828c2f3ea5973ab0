"""Figures as files, and the one self-contained page that shows them."""

import base64
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from ..store.files import replacing
from . import style
from .findings import Plate
from .summary import write_text

FORMATS = ("png", "pdf")
DPI, MOST_PIXELS = 200, 2200
UNFINISHED = "Unfinished run: not converged"

log = logging.getLogger(__name__)


class Picture(NamedTuple):
    plate: Plate
    png: str  # base64; empty if the figure could not be drawn
    inches: float


def save_plates(folder: Path, plates: Sequence[Plate], unfinished: bool = False) -> list[Picture]:
    """A figure that fails is logged and marked on the page; the others are still drawn."""
    folder.mkdir(exist_ok=True)
    pictures = []
    with style.applied():
        for plate in plates:
            try:
                pictures.append(_save(folder, plate, unfinished))
            except OSError:
                raise
            except Exception:
                log.exception("Could not draw the figure %s", plate.name)
                for suffix in FORMATS:
                    (folder / f"{plate.name}.{suffix}").unlink(missing_ok=True)
                pictures.append(Picture(plate, "", 0))
    return pictures


def _save(folder: Path, plate: Plate, unfinished: bool) -> Picture:
    figure = plate.draw()
    if unfinished:
        _stamp(figure)
    dpi = min(DPI, MOST_PIXELS // max(figure.get_size_inches()))
    with replacing(folder / f"{plate.name}.png") as draft:
        figure.savefig(draft, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
        png = base64.b64encode(draft.read_bytes()).decode()
    figure.set_layout_engine(None)  # the layout is done, and costs as much as drawing
    with replacing(folder / f"{plate.name}.pdf") as draft:
        figure.savefig(draft, format="pdf", metadata={"CreationDate": None})
    return Picture(plate, png, figure.get_figwidth())


def _stamp(figure: Figure) -> None:
    """Figures travel without their page, so each says it itself, in a strip of its own."""
    strip = 0.2  # inches
    width, height = figure.get_size_inches()
    share = height / (height + strip)
    figure.set_size_inches(width, height + strip)
    if engine := figure.get_layout_engine():
        engine.set(rect=(0, 1 - share, 1, share))  # type: ignore[call-arg]
    else:
        for axes in figure.axes:
            left, bottom, wide, high = axes.get_position().bounds
            axes.set_position((left, 1 - share + bottom * share, wide, high * share))
    figure.text(0.01, (1 - share) / 2, UNFINISHED, color=style.RED, weight="bold", va="center")


def write_page(path: Path, **content: Any) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_text(path, environment.get_template("page.html.j2").render(content))
