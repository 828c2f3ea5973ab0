"""A dusty disc galaxy, fitted to images."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Arrays
from ..model import Kind, Model

if TYPE_CHECKING:
    from astropy.table import Table

    from ..drafts import Draft, Inspection
    from ..report.findings import Findings, Summary
    from ..report.posterior import Posterior
    from .config import DustConfig
    from .model import DustModel


class DustKind(Kind):
    """Each part is imported when it is first needed: a worker needs only the model."""

    name = "dust_disc"

    def schema(self) -> type["DustConfig"]:
        from .config import DustConfig

        return DustConfig

    def read_data(self, config: "DustConfig") -> Arrays:
        from .observation import read_data

        return read_data(config)

    def build(self, config: "DustConfig", data: Arrays) -> Model:
        from .model import DustModel

        return DustModel(config, data)

    def parts(self, config: "DustConfig") -> int | None:
        return config.engine.parts if config.engine.name == "montecarlo" else None

    def image(
        self, config: "DustConfig", model: "DustModel"
    ) -> Callable[[Mapping[str, float]], Any]:
        from ..data.image import read_observation

        whole = model.on([read_observation(each, whole=True) for each in config.images])
        if len(config.images) == 1:
            return whole.expected
        return lambda values: {
            image.name: whole.expected(values, index) for index, image in enumerate(whole.images)
        }

    def examine(self, posterior: "Posterior") -> "Findings":
        from .findings import examine

        return examine(posterior)

    def compare(self, sample: "Summary") -> "Findings":
        from .findings import compare

        return compare(sample)

    def draft(self, sources: Sequence[Path], given: dict[str, Any], stem: str) -> "Draft":
        from .init import draft

        return draft(sources, given, stem)

    def inspect(self, config: "DustConfig", data: Arrays, model: "DustModel") -> "Inspection":
        from .check import inspect

        return inspect(config, data, model)

    def simulate(
        self, config: "DustConfig", truth: Mapping[str, float], rng: np.random.Generator | None
    ) -> "Draft":
        from .mock import simulate

        return simulate(config, truth, rng)

    def forecast(
        self,
        config: "DustConfig",
        exposures: Sequence[float],
        blurs: Sequence[float],
        structure: float,
    ) -> "Table":
        from .forecast import forecast

        return forecast(config, exposures, blurs, structure)

    def migrate_config(self, contents: dict[str, Any]) -> dict[str, Any]:
        return contents | {"data": contents["data"] | {"residuals": "independent"}}

    def migrate_data(self, config: "DustConfig", data: Arrays) -> Arrays:
        from .migration import migrate_data

        return migrate_data(config, data)
