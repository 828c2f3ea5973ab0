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
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..inference.interfaces import Field, Step
from .files import replacing
from .layout import (
    ACCEPTED,
    CACHE,
    CHECKSUMS,
    COMMIT,
    COMMIT_ROW,
    FIELDS,
    FIRST_STEP,
    FORMAT_VERSION,
    INDEX,
    INDEX_ROW,
    PAYLOADS,
    REPORTING,
    Effort,
)
from .lease import Lease
from .reader import ChainReader, Cut, checksum
from .tables import Attributes, Dataset, TableFile

COMMIT_SECONDS = 2.0
_MOST_PENDING_BYTES = 1 << 25
_SPARE_STEPS = 256
_SPARE_RECORDS = 64
_SPARE_PAYLOAD_BYTES = 1 << 16

Record = tuple[str, int, bytes]  # name, step, payload


class _Rows(NamedTuple):
    """A stretch of steps in a file."""

    tables: TableFile
    start: int
    stop: int


class ChainWriter(ChainReader):
    """The `Chain` that a sampler writes to, for as long as its lease on the folder holds."""

    _writable = True

    def __init__(self, file: Path, lease: Lease | None = None) -> None:
        super().__init__(file)
        self._lease = lease
        self._pending: list[Step] = []
        self._due = time.monotonic() + COMMIT_SECONDS
        self._accepted = _count_accepted(self._tables, self._stored)
        if lease and lease.usurped:  # should the last writer wake, it holds a file that is gone
            self._rebuild(self._stored, self._tables.tables[CHECKSUMS].capacity)

    @classmethod
    def create(
        cls,
        file: Path,
        names: Sequence[str],
        definition: dict[str, Any] | None = None,
        lease: Lease | None = None,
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
        return cls(file, lease)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.commit()
        except (OSError, InputError):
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
        self._save()
        self._publish()
        self._due = time.monotonic() + COMMIT_SECONDS

    def _save(self) -> None:
        self._write_steps()
        fresh = _list_records(self, only_pending=True)
        row = _commit_row(self._stored, self._index_rows + len(fresh), self.effort)
        if row.tobytes() != self._commit.tobytes():
            self._check_sole_writer()
            if self._has_room_for(fresh):
                self._commit_in_place(fresh, row)
            else:
                self._rebuild(self._stored, self._tables.tables[CHECKSUMS].capacity)

    def truncate(self, step: int, *, reseed: bool, reason: str) -> None:
        """Keep `step` steps and the records made up to then. The rest goes to `cuts/`."""
        if not 0 <= step <= self.steps:
            raise ValueError(f"cannot cut {self.steps} steps to {step}")
        name = self._keep_tail(step)
        cut = Cut(step=step, removed=self.steps - step, reseed=reseed, reason=reason, file=name)
        self.effort = Effort(self.likelihood_calls, self.cpu_seconds)  # the forecast is void
        self._rebuild(step, step + _SPARE_STEPS, [*self.cuts, cut])

    def undo_cut(self) -> str | None:
        """Put back what the last cut removed. Steps made since go to a tail, which is named."""
        *earlier, cut = self.cuts
        file = self.file.parent / cut["file"]
        if not file.is_file():
            raise InputError(f"{file} is missing, so its cut cannot be undone")
        tail = ChainReader(file)  # in format 1 it is the whole chain, from step 0
        first = tail.first_step
        if first + tail.steps != cut["step"] + cut["removed"] or tail.cuts != earlier:
            raise InputError(f"{file} is not what the last cut removed")
        if tail.first_damaged_step() is not None:
            raise InputError(f"{file} is damaged, so its cut cannot be undone")
        displaced = self._keep_tail(cut["step"]) if self.steps > cut["step"] else None
        records = [record for record in _list_records(self) if record[1] < first]
        records += _list_records(tail)
        rows = [_Rows(self._tables, 0, first), _Rows(tail._tables, 0, tail.steps)]
        self.effort = Effort(self.likelihood_calls, self.cpu_seconds)
        self._replace(rows, first + tail.steps, records, earlier)
        file.unlink()
        return displaced

    def _keep_tail(self, step: int) -> str:
        """Copy the steps and records from `step` on to a new file in `cuts/`."""
        self._save()
        folder = self.file.parent
        (folder / "cuts").mkdir(exist_ok=True)
        names = (f"cuts/{number}.tail.h5" for number in count(len(self.cuts) + 1))
        name = next(name for name in names if not (folder / name).exists())
        records = [record for record in _list_records(self) if record[1] >= step]
        rows, root = _Rows(self._tables, step, self.steps), {FIRST_STEP: step}
        self._copy(folder / name, [rows], self.steps - step, records, root)
        return name

    def drop_damaged_cache(self) -> None:
        """The sampler then learns its moves again, as for another version's run."""
        if self._damaged_records(cache=True):
            self._records = {n: v for n, v in self._records.items() if not n.startswith(CACHE)}
            self._rebuild(self._stored, self._tables.tables[CHECKSUMS].capacity)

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
        waiting = [
            record for record in _list_records(self, only_pending=True) if record[1] > self._stored
        ]
        self._rebuild(self._stored, self.steps + max(self.steps, _SPARE_STEPS))
        for name, step, payload in waiting:
            self._records.setdefault(name, {})[step] = payload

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
        if self._lease:
            self._lease.check()
        on_disk = self._tables.read(COMMIT, 0, 1)
        if not self._tables.is_at(self.file) or on_disk.tobytes() != self._commit.tobytes():
            raise OSError(f"another process has changed {self.file}; stopping to leave it whole")

    def _rebuild(self, steps: int, capacity: int, cuts: list[Cut] | None = None) -> None:
        """Keep the first `steps` steps, and the records made up to then."""
        records = [record for record in _list_records(self) if record[1] <= steps]
        rows = [_Rows(self._tables, 0, steps)]
        self._replace(rows, capacity, records, self.cuts if cuts is None else cuts)

    def _replace(
        self, rows: list[_Rows], capacity: int, records: list[Record], cuts: list[Cut]
    ) -> None:
        self._copy(self.file, rows, capacity, records, {"cuts": json.dumps(cuts)})
        self._tables.close()
        self._attach()
        self._unchecked = self._unchecked[: rows[0].stop]
        self._accepted = self._tables.read(ACCEPTED, 0, self._tables.tables[ACCEPTED].capacity)

    def _copy(
        self,
        target: Path,
        rows: list[_Rows],
        capacity: int,
        records: list[Record],
        root: dict[str, Any],
    ) -> None:
        """Write a whole file. `root` changes its attributes. Damaged steps stay recognisable."""
        steps = sum(stop - start for _, start, stop in rows)
        if steps == 0 and self._pending:
            shapes = self._pending[0]
        else:
            tables = (rows[-1].tables.tables[name] for name in FIELDS.values())
            shapes = Step(*(np.empty(table.row, table.dtype) for table in tables))
        burn_in = 0
        if marks := [record for record in records if record[0] == "burn_in"]:
            with suppress(InputError):  # a damaged record must not prevent its own removal
                burn_in = int(self._unpack(marks[-1][2])["steps"]) - root.get(FIRST_STEP, 0)
        attributes = {group: dict(values) for group, values in self._tables.attributes.items()}
        attributes["/"].update(root)
        attributes["mcmc"].update(
            parameters=list(self.names),
            nwalkers=len(shapes.accepted),
            iteration=steps,
            burn_in=max(burn_in, 0),
        )
        with replacing(target) as draft:
            copy = TableFile.create(draft, _plan(shapes, capacity, records), attributes)
            for name in (*FIELDS.values(), CHECKSUMS):
                written = 0
                for source, start, stop in rows:
                    for _, block in source.blocks(name, start, stop):
                        copy.write(name, written, block)
                        written += len(block)
            _write_records(copy, records, 0, 0)
            copy.write(ACCEPTED, 0, _count_accepted(copy, steps))
            copy.write(COMMIT, 0, _commit_row(steps, len(records), self.effort))
            copy.close()
            # Whoever takes over after this check removes the draft, so that the rename fails.
            self._check_sole_writer()


def _list_records(chain: ChainReader, only_pending: bool = False) -> list[Record]:
    return [
        (name, step, chain._bytes(payload))
        for name, versions in chain._records.items()
        for step, payload in versions.items()
        if isinstance(payload, bytes) or not only_pending
    ]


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
    for _, flags in tables.blocks(FIELDS["accepted"], 0, steps):
        total += flags.sum(axis=0)
    return total


def _commit_row(steps: int, records: int, effort: Effort) -> NDArray[Any]:
    *numbers, stage = effort
    return np.array([(steps, records, *numbers, stage.encode())], COMMIT_ROW)
