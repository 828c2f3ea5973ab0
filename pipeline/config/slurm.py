"""The `slurm` section. Its strings go into a job script, so each is held to a plain alphabet."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from .base import Section

_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::([0-5]?\d))?(?::([0-5]?\d))?", re.ASCII)


def _like(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


_digits_as_text = BeforeValidator(lambda value: str(value) if type(value) is int else value)
_one_as_list = BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)

Name = Annotated[str, _digits_as_text, _like(r"\w[\w.,+@:/-]*", "letters, digits and .,+@:/-_")]
Time = Annotated[
    str, _digits_as_text, _like(_TIME.pattern, "minutes, hours:minutes:seconds or days-hours")
]
Memory = Annotated[str, _digits_as_text, _like(r"\d+([KMGTkmgt][Bb]?)?", "a size such as 2G")]
Option = Annotated[
    str, _like(r"--[a-z-]+(=[\w.,+@:/%&|*=\[\]()-]+)?", "a long option such as --constraint=avx2")
]


class SlurmConfig(Section):
    partition: Name | None = None
    account: Name | None = None
    qos: Name | None = None
    time: Time | None = None
    memory: Memory | None = None  # for each core
    modules: Annotated[tuple[Name, ...], _one_as_list] = ()
    ranks: int | None = Field(None, ge=1)
    cores: int | None = Field(None, ge=1)  # of one process, without MPI
    mpi: Name | None = None
    warning: int = Field(180, ge=1, le=65535)  # seconds
    requeues: int = Field(20, ge=0)
    options: Annotated[tuple[Option, ...], _one_as_list] = ()

    @property
    def seconds(self) -> int | None:
        """The time limit, read as sbatch reads it."""
        match = _TIME.fullmatch(self.time or "")
        if match is None:
            return None
        days, *fields = match.groups()
        units = (3600, 60, 1) if days or fields[2] else (60, 1, 0)
        clock = sum(unit * int(field or 0) for unit, field in zip(units, fields, strict=True))
        return 86400 * int(days or 0) + clock
