"""The `slurm` section."""

from .base import Section


class SlurmConfig(Section):
    partition: str | None = None
