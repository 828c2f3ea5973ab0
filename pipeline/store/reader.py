"""Reading `chain.h5`."""

import io
import json
import shlex
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, TypedDict
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from ..arrays import Arrays
from ..errors import InputError
from ..inference.interfaces import Field
from .layout import (
    CACHE,
    CHECKSUMS,
    COMMIT,
    FIELDS,
    FIRST_STEP,
    FORMAT_VERSION,
    INDEX,
    PAYLOADS,
    Effort,
)
from .tables import TableFile

# A record's payload: its place in the file, or its bytes if they are not yet committed.
Payload = range | bytes


class Cut(TypedDict):
    step: int  # the steps kept
    removed: int
    reseed: bool
    reason: str
    file: str  # what was removed, relative to the run folder


def checksum(rows: Iterable[NDArray[Any]]) -> int:
    total = 0
    for row in rows:
        total = zlib.crc32(row.data, total)
    return total


def is_whole_archive(source: Path | IO[bytes]) -> bool:
    """Whether an .npz archive opens, and each array has its CRC-32."""
    try:
        with ZipFile(source) as archive:
            return archive.testzip() is None
    except PermissionError:
        raise
    except Exception:  # zipfile and zlib have many ways to say so
        return False


class ChainReader:
    """The chain as last committed when it was opened. It never disturbs the writer.

    A step is compared with its checksum when it is first read.
    """

    _writable = False

    def __init__(self, file: Path) -> None:
        self.file = file
        self._attach()
        self._unchecked = np.ones(self._stored, bool)

    def _attach(self) -> None:
        try:
            self._tables = TableFile(self.file, writable=self._writable)
            self._read_header()
            self._read_commit()
        except InputError:
            raise
        except (OSError, RuntimeError, KeyError, ValueError, TypeError) as error:
            if getattr(error, "errno", None):  # from the system, not from HDF5
                raise
            raise InputError(
                f"{self.file} is damaged: it is not a whole HDF5 file ({error}); restore a copy"
            ) from None

    def _read_header(self) -> None:
        root = self._tables.attributes["/"]
        self.format_version = int(root.get("format_version", FORMAT_VERSION))
        if self.format_version > FORMAT_VERSION:
            raise InputError(
                f"{self.file} has format version {root['format_version']}; upgrade dustlane"
            )
        if not {COMMIT, INDEX, PAYLOADS, CHECKSUMS, *FIELDS.values()} <= self._tables.tables.keys():
            raise InputError(f"{self.file} was not written by dustlane, or has been repacked")
        self.first_step = int(root.get(FIRST_STEP, 0))
        self.names: tuple[str, ...] = tuple(self._tables.attributes["mcmc"]["parameters"])
        self.stored_definition: dict[str, Any] = json.loads(root["definition"])
        self.cuts: list[Cut] = json.loads(root["cuts"])

    def _read_commit(self) -> None:
        self._commit = self._tables.read(COMMIT, 0, 1)
        self._stored, records, calls, cpu, left, stage = self._commit[0].item()
        tables, published = self._tables.tables, self._tables.attributes["mcmc"]["iteration"]
        if not published <= self._stored <= tables[CHECKSUMS].capacity:
            raise ValueError("its count of steps is wrong")
        if not 0 <= records <= tables[INDEX].capacity:
            raise ValueError("its count of records is wrong")
        self.effort = Effort(calls, cpu, left, stage.decode(errors="replace"))
        self._records: dict[str, dict[int, Payload]] = {}
        self._index_rows, self._payload_bytes = records, 0
        for name, step, start, stop in self._tables.read(INDEX, 0, records).tolist():
            if not (name and self._payload_bytes == start < stop <= tables[PAYLOADS].capacity):
                raise ValueError("its list of records is wrong")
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
        """An array [step, walker, ...] of "values", "log_prob", "log_likelihood" or "accepted".

        `start` and `stop` count steps, and work as in a slice.
        """
        start, stop, _ = slice(start, stop).indices(self.steps)
        if self._first_wrong_step(start, stop) is not None:
            raise self._damaged()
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
        """How many steps a cut may keep, if any step or record is damaged; -1 if no cut will do.

        The sampler's cache does not count, as it can be learned again.
        """
        limits = [step - 1 for step in self._damaged_records(cache=False)]
        if (step := self._first_wrong_step(0, self._stored)) is not None:
            limits.append(step)
        return min(limits, default=None)

    def verify(self) -> None:
        """Raise `InputError` if any step or record is damaged."""
        if self.first_damaged_step() is not None:
            raise self._damaged()

    def _damaged(self) -> InputError:
        step = self.first_damaged_step()
        if step is None or step < 0:
            return InputError(f"{self.file} has a damaged record; restore a copy, or fit anew")
        return InputError(
            f"{self.file} is damaged after its first {step} steps; restore a copy, or keep those "
            f"with `dustlane truncate {shlex.quote(str(self.file.parent))} --to {step}`"
        )

    def _first_wrong_step(self, start: int, stop: int) -> int | None:
        due = start + np.flatnonzero(self._unchecked[start:stop])
        if not due.size:
            return None
        for first, values in self._tables.blocks(FIELDS["values"], due[0], due[-1] + 1):
            last = first + len(values)
            others = [self._tables.read(name, first, last) for name in list(FIELDS.values())[1:]]
            found = np.array([checksum(rows) for rows in zip(values, *others, strict=True)])
            self._unchecked[first:last] = wrong = found != self._tables.read(CHECKSUMS, first, last)
            if wrong.any():
                return first + int(wrong.argmax())
        return None

    def _damaged_records(self, *, cache: bool) -> list[int]:
        """Their steps."""
        return [
            step
            for name, versions in self._records.items()
            if name.startswith(CACHE) == cache
            for step, payload in versions.items()
            if not is_whole_archive(io.BytesIO(self._bytes(payload)))
        ]

    def _bytes(self, payload: Payload) -> bytes:
        if isinstance(payload, bytes):
            return payload
        return self._tables.read(PAYLOADS, payload.start, payload.stop).tobytes()

    def _unpack(self, payload: Payload) -> Arrays:
        archive = io.BytesIO(self._bytes(payload))
        try:
            return dict(np.lib.npyio.NpzFile(archive))
        except Exception:
            if is_whole_archive(archive):
                raise
            raise self._damaged() from None
