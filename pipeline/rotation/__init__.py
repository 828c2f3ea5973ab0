"""A thin disc's rotation curve, fitted to a velocity field."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Arrays
from ..model import Kind, Model

if TYPE_CHECKING:
    from ..drafts import Draft, Inspection
    from ..report.findings import Findings
    from ..report.posterior import Posterior
    from .config import RotationConfig
    from .model import RotationModel


class RotationKind(Kind):
    """Each part is imported when it is first needed: a worker needs only the model."""

    name = "rotation"

    def schema(self) -> type["RotationConfig"]:
        from .config import RotationConfig

        return RotationConfig

    def read_data(self, config: "RotationConfig") -> Arrays:
        from .model import read_data

        return read_data(config)

    def build(self, config: "RotationConfig", data: Arrays) -> Model:
        from .model import RotationModel

        return RotationModel(config, data)

    def examine(self, posterior: "Posterior") -> "Findings":
        from .findings import examine

        return examine(posterior)

    def draft(self, sources: Sequence[Path], given: dict[str, Any], stem: str) -> "Draft":
        from .preparing import draft

        return draft(sources[0], given, stem)

    def inspect(
        self, config: "RotationConfig", data: Arrays, model: "RotationModel"
    ) -> "Inspection":
        from .preparing import inspect

        return inspect(config, data, model)

    def simulate(
        self, config: "RotationConfig", truth: Mapping[str, float], rng: np.random.Generator | None
    ) -> "Draft":
        from .preparing import simulate

        return simulate(config, truth, rng)

    def migrate_config(self, contents: dict[str, Any]) -> dict[str, Any]:
        """No beam, and splines drawn towards a line. The run's priors name its expansion."""
        return contents | {
            "data": contents["data"] | {"psf": "none"},
            "rotation": contents["rotation"] | {"smoothing": "straight"},
        }

    def migrate_data(self, config: "RotationConfig", data: Arrays) -> Arrays:
        return {"outlier" if name == "wild" else name: value for name, value in data.items()}
