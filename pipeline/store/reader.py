"""Reading `chain.h5`."""

import io
import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from ..arrays import Arrays
from ..errors import InputError
from ..inference.interfaces import Field
from .layout import CHECKSUMS, COMMIT, FIELDS, FORMAT_VERSION, INDEX, PAYLOADS, Effort
from .tables import TableFile

# A record's payload: its place in the file, or its bytes if they are not yet committed.
Payload = range | bytes


class Cut(TypedDict):
    step: int  # the steps kept
    removed: int
    reseed: bool
    reason: str
    file: str  # the chain as it was, relative to the run folder


def checksum(rows: Iterable[NDArray[Any]]) -> int:
    total = 0
    for row in rows:
        total = zlib.crc32(row.data, total)
    return total


class ChainReader:
    """The chain as last committed when it was opened. It never disturbs the writer."""

    _writable = False

    def __init__(self, file: Path) -> None:
        self.file = file
        self._attach()

    def _attach(self) -> None:
        try:
            self._tables = TableFile(self.file, writable=self._writable)
        except (OSError, RuntimeError, KeyError) as error:
            if getattr(error, "errno", None):  # from the system, not from HDF5
                raise
            raise InputError(f"{self.file} is not a whole HDF5 file: {error}") from None
        root = self._tables.attributes["/"]
        self.format_version = int(root.get("format_version", FORMAT_VERSION))
        if self.format_version > FORMAT_VERSION:
            raise InputError(
                f"{self.file} has format version {root['format_version']}; upgrade dustlane"
            )
        if not {COMMIT, INDEX, PAYLOADS} <= self._tables.tables.keys():
            raise InputError(f"{self.file} was not written by dustlane, or has been repacked")
        self.names: tuple[str, ...] = tuple(self._tables.attributes["mcmc"]["parameters"])
        self.stored_definition: dict[str, Any] = json.loads(root["definition"])
        self.cuts: list[Cut] = json.loads(root["cuts"])
        self._commit = self._tables.read(COMMIT, 0, 1)
        self._stored, records, calls, cpu, left, stage = self._commit[0].item()
        self.effort = Effort(calls, cpu, left, stage.decode(errors="replace"))
        self._records: dict[str, dict[int, Payload]] = {}
        self._index_rows, self._payload_bytes = records, 0
        for name, step, start, stop in self._tables.read(INDEX, 0, records).tolist():
            self._records.setdefault(name.decode(), {})[step] = range(start, stop)
            self._payload_bytes = stop

    @property
    def steps(self) -> int:
        return int(self._stored)

    @property
    def cpu_seconds(self) -> float:
        return self.effort.cpu_seconds

    @property
    def likelihood_calls(self) -> int:
        return self.effort.likelihood_calls

    @property
    def burn_in(self) -> int:
        record = self.recall("burn_in")
        return 0 if record is None else int(record["steps"])

    @property
    def reseeds(self) -> int:
        """The number of the latest reseeding cut at or before this step.

        It depends on the step, so that a plain cut to before a reseeding one retraces the chain.
        """
        starts = [cut["step"] for cut in self.cuts if cut["reseed"]]
        return max((n for n, start in enumerate(starts, 1) if start <= self.steps), default=0)

    def read(self, field: Field, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """[step, walker, ...]; `start` and `stop` work as in a slice."""
        start, stop, _ = slice(start, stop).indices(self.steps)
        return self._tables.read(FIELDS[field], start, stop)

    def recall(self, name: str) -> Arrays | None:
        """The newest record of that name."""
        versions = self._records.get(name)
        return self._unpack(versions[max(versions)]) if versions else None

    def history(self, name: str, start: int = 0) -> list[tuple[int, Arrays]]:
        """Every record of that name from step `start` on, oldest first, with its step."""
        versions = self._records.get(name, {})
        return [(step, self._unpack(versions[step])) for step in versions if step >= start]

    def first_damaged_step(self) -> int | None:
        """Compare every stored step with its checksum."""
        for start, values in self._tables.blocks(FIELDS["values"], self._stored):
            stop = start + len(values)
            others = [self._tables.read(name, start, stop) for name in list(FIELDS.values())[1:]]
            found = np.array([checksum(rows) for rows in zip(values, *others, strict=True)])
            wrong = np.flatnonzero(found != self._tables.read(CHECKSUMS, start, stop))
            if wrong.size:
                return start + int(wrong[0])
        return None

    def _bytes(self, payload: Payload) -> bytes:
        if isinstance(payload, bytes):
            return payload
        return self._tables.read(PAYLOADS, payload.start, payload.stop).tobytes()

    def _unpack(self, payload: Payload) -> Arrays:
        try:
            return dict(np.lib.npyio.NpzFile(io.BytesIO(self._bytes(payload))))
        except BadZipFile as error:
            raise InputError(f"{self.file} is damaged ({error}); restore a copy") from None
