"""Writing `chain.h5`, so that a kill at any instant leaves the last commit whole.

A commit writes rows beyond the committed ones, syncs, and then counts them in one small write.
Any change of structure (growing, trimming, cutting) builds a new file and renames it into place.
"""

import io
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..inference.interfaces import Field, Step
from .files import replacing
from .layout import (
    ACCEPTED,
    CHECKSUMS,
    COMMIT,
    COMMIT_ROW,
    FIELDS,
    FORMAT_VERSION,
    INDEX,
    INDEX_ROW,
    PAYLOADS,
    REPORTING,
    Effort,
)
from .reader import ChainReader, Cut, checksum
from .tables import Attributes, Dataset, TableFile

COMMIT_SECONDS = 2.0
_MOST_PENDING_BYTES = 1 << 25
_SPARE_STEPS = 256
_SPARE_RECORDS = 64
_SPARE_PAYLOAD_BYTES = 1 << 16

Record = tuple[str, int, bytes]  # name, step, payload


class ChainWriter(ChainReader):
    """The `Chain` that a sampler writes to. The caller holds the folder's lock."""

    _writable = True

    def __init__(self, file: Path) -> None:
        super().__init__(file)
        self._pending: list[Step] = []
        self._due = time.monotonic() + COMMIT_SECONDS
        self._accepted = _count_accepted(self._tables, self._stored)

    @classmethod
    def create(
        cls, file: Path, names: Sequence[str], definition: dict[str, Any] | None = None
    ) -> Self:
        """An empty chain. `definition` says what it samples, for a later resume to compare."""
        if file.exists():
            raise FileExistsError(f"{file} exists")
        values, scalars = np.empty((0, len(names))), np.empty(0)
        no_walkers = Step(values, scalars, scalars, values, np.empty(0, bool))
        attributes: Attributes = {
            "/": {
                "format_version": FORMAT_VERSION,
                "definition": json.dumps(definition or {}),
                "cuts": "[]",
            },
            "mcmc": {
                "version": version("emcee"),
                "parameters": list(names),
                "nwalkers": 0,
                "ndim": len(names),
                "has_blobs": False,
                "iteration": 0,
                "burn_in": 0,
            },
        }
        with replacing(file) as draft:
            tables = TableFile.create(draft, _plan(no_walkers, 0, []), attributes)
            tables.write(COMMIT, 0, _commit_row(0, 0, Effort()))
            tables.close()
        return cls(file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.commit()
        except OSError:
            if error is None:  # else the first fault is the one to report
                raise
        finally:
            self._tables.close()

    @property
    def steps(self) -> int:
        return super().steps + len(self._pending)

    def append(self, step: Step) -> None:
        *numbers, accepted = step
        copies: list[Any] = [np.array(field, np.float64, order="C") for field in numbers]
        copies.append(np.array(accepted, bool))
        self._pending.append(Step(*copies))
        if len(self._pending) * 2 * step.values.nbytes > _MOST_PENDING_BYTES:
            self._due = 0.0
        self.commit_if_due()

    def read(self, field: Field, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        start, stop, _ = slice(start, stop).indices(self.steps)
        if stop <= self._stored or stop <= start:
            return super().read(field, start, stop)
        if start >= self._stored:
            fresh = self._pending[start - self._stored : stop - self._stored]
            return np.array([getattr(step, field) for step in fresh])
        self._write_steps()  # so that a long read is one array, and not two joined
        return super().read(field, start, stop)

    def record(self, name: str, **arrays: ArrayLike) -> None:
        if len(name.encode()) > INDEX_ROW["name"].itemsize:
            raise ValueError(f"the record name {name!r} is too long")
        payload = io.BytesIO()
        np.savez(payload, **cast(Any, arrays))
        self._records.setdefault(name, {})[self.steps] = payload.getvalue()
        self.commit_if_due()

    def commit_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.commit()

    def commit(self) -> None:
        self._write_steps()
        fresh = self._list_records(only_pending=True)
        row = _commit_row(self._stored, self._index_rows + len(fresh), self.effort)
        if row.tobytes() != self._commit.tobytes():
            self._check_sole_writer()
            if self._has_room_for(fresh):
                self._commit_in_place(fresh, row)
            else:
                self._rebuild(self._stored, self._tables.tables[CHECKSUMS].capacity)
        self._publish()
        self._due = time.monotonic() + COMMIT_SECONDS

    def truncate(self, step: int, *, reseed: bool, reason: str) -> None:
        """Keep `step` steps and the records made up to then. The old chain goes to `cuts/`."""
        if not 0 <= step <= self.steps:
            raise ValueError(f"cannot cut {self.steps} steps to {step}")
        self.commit()
        folder = self.file.parent
        (folder / "cuts").mkdir(exist_ok=True)
        name = next(name for n in count(1) if not (folder / (name := f"cuts/{n}.h5")).exists())
        self._copy(folder / name, self.steps, self.steps, self.cuts)
        cut = Cut(step=step, removed=self.steps - step, reseed=reseed, reason=reason, file=name)
        self.effort = Effort(self.likelihood_calls, self.cpu_seconds)  # the forecast is void
        self._rebuild(step, step + _SPARE_STEPS, [*self.cuts, cut])

    def settle(self) -> None:
        """Close the account of effort, and give back spare room if the disk can hold a copy."""
        self.effort = self.effort._replace(seconds_left=0.0, stage=REPORTING)
        self.commit()
        if self._tables.tables[CHECKSUMS].capacity > self.steps:
            with suppress(OSError):
                self._rebuild(self.steps, self.steps)

    def _write_steps(self) -> None:
        """Move the pending steps into the file, where no reader sees them until a commit."""
        while self._pending:
            self._check_sole_writer()
            # Filling a file before replacing it matters to emcee, which opens it twice per read.
            room = self._tables.tables[CHECKSUMS].capacity - self._stored
            if room == 0 or self._pending[0].accepted.shape != self._accepted.shape:
                self._grow()
                continue
            steps = self._pending[:room]
            for field, name in FIELDS.items():
                self._tables.write(name, self._stored, np.array([getattr(s, field) for s in steps]))
            self._tables.write(CHECKSUMS, self._stored, np.array([checksum(s) for s in steps]))
            self._accepted += np.sum([step.accepted for step in steps], axis=0)
            self._stored += len(steps)
            del self._pending[:room]

    def _grow(self) -> None:
        waiting = [record for record in self._list_records(True) if record[1] > self._stored]
        self._rebuild(self._stored, self.steps + max(self.steps, _SPARE_STEPS))
        for name, step, payload in waiting:
            self._records.setdefault(name, {})[step] = payload

    def _list_records(self, only_pending: bool = False) -> list[Record]:
        return [
            (name, step, self._bytes(payload))
            for name, versions in self._records.items()
            for step, payload in versions.items()
            if isinstance(payload, bytes) or not only_pending
        ]

    def _has_room_for(self, records: list[Record]) -> bool:
        size = sum(len(payload) for _, _, payload in records)
        return bool(
            self._index_rows + len(records) <= self._tables.tables[INDEX].capacity
            and self._payload_bytes + size <= self._tables.tables[PAYLOADS].capacity
        )

    def _commit_in_place(self, records: list[Record], row: NDArray[Any]) -> None:
        index = _write_records(self._tables, records, self._index_rows, self._payload_bytes)
        self._tables.sync()
        self._tables.write(COMMIT, 0, row)
        self._commit, self._index_rows = row, self._index_rows + len(index)
        for name, step, start, stop in index:
            self._records[name][step] = range(start, stop)
            self._payload_bytes = stop
        self._tables.sync()

    def _publish(self) -> None:
        """Bring emcee's view up to the commit. After a kill it may lag, but it never leads."""
        self._tables.modify("mcmc", iteration=self._stored, burn_in=self.burn_in)
        if not np.array_equal(self._tables.read(ACCEPTED, 0, len(self._accepted)), self._accepted):
            self._tables.write(ACCEPTED, 0, self._accepted)

    def _check_sole_writer(self) -> None:
        """Some cluster file systems honour a lock only within one node."""
        on_disk = self._tables.read(COMMIT, 0, 1)
        if not self._tables.is_at(self.file) or on_disk.tobytes() != self._commit.tobytes():
            raise OSError(f"another process has changed {self.file}; stopping to leave it whole")

    def _rebuild(self, steps: int, capacity: int, cuts: list[Cut] | None = None) -> None:
        self._copy(self.file, steps, capacity, self.cuts if cuts is None else cuts)
        self._tables.close()
        self._attach()
        self._accepted = self._tables.read(ACCEPTED, 0, self._tables.tables[ACCEPTED].capacity)

    def _copy(self, target: Path, steps: int, capacity: int, cuts: list[Cut]) -> None:
        """Write a whole file with the first `steps` steps, and the records made up to then."""
        if steps == 0 and self._pending:
            shapes = self._pending[0]
        else:
            tables = (self._tables.tables[name] for name in FIELDS.values())
            shapes = Step(*(np.empty(table.row, table.dtype) for table in tables))
        records = [record for record in self._list_records() if record[1] <= steps]
        burn_in = [payload for name, _, payload in records if name == "burn_in"]
        attributes = {group: dict(values) for group, values in self._tables.attributes.items()}
        attributes["/"].update(cuts=json.dumps(cuts))
        attributes["mcmc"].update(
            parameters=list(self.names),
            nwalkers=len(shapes.accepted),
            iteration=steps,
            burn_in=int(self._unpack(burn_in[-1])["steps"]) if burn_in else 0,
        )
        with replacing(target) as draft:
            copy = TableFile.create(draft, _plan(shapes, capacity, records), attributes)
            for name in (*FIELDS.values(), CHECKSUMS):
                for start, rows in self._tables.blocks(name, steps):
                    copy.write(name, start, rows)
            _write_records(copy, records, 0, 0)
            copy.write(ACCEPTED, 0, _count_accepted(copy, steps))
            copy.write(COMMIT, 0, _commit_row(steps, len(records), self.effort))
            copy.close()


def _plan(shapes: Step, capacity: int, records: list[Record]) -> dict[str, Dataset]:
    size = sum(len(payload) for _, _, payload in records)
    return {
        COMMIT: Dataset(COMMIT_ROW, 1),
        ACCEPTED: Dataset(np.dtype("<f8"), len(shapes.accepted)),
        INDEX: Dataset(INDEX_ROW, 2 * len(records) + _SPARE_RECORDS),
        PAYLOADS: Dataset(np.dtype("u1"), 2 * size + _SPARE_PAYLOAD_BYTES),
        CHECKSUMS: Dataset(np.dtype("<u4"), capacity),
    } | {
        name: Dataset(row.dtype, capacity, row.shape)
        for name, row in zip(FIELDS.values(), shapes, strict=True)
    }


def _write_records(
    tables: TableFile, records: list[Record], first_row: int, start: int
) -> list[tuple[str, int, int, int]]:
    index = []
    for name, step, payload in records:
        tables.write(PAYLOADS, start, np.frombuffer(payload, np.uint8))
        index.append((name, step, start, start + len(payload)))
        start += len(payload)
    tables.write(INDEX, first_row, np.array(index, INDEX_ROW))
    return index


def _count_accepted(tables: TableFile, steps: int) -> NDArray[Any]:
    total = np.zeros(tables.tables[ACCEPTED].capacity)
    for _, flags in tables.blocks(FIELDS["accepted"], steps):
        total += flags.sum(axis=0)
    return total


def _commit_row(steps: int, records: int, effort: Effort) -> NDArray[Any]:
    *numbers, stage = effort
    return np.array([(steps, records, *numbers, stage.encode())], COMMIT_ROW)
