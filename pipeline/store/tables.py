"""An HDF5 file of fixed layout, whose rows are read and written in place.

HDF5 leaves a file unreadable if it is killed while it changes the file's structure, and crashes
on a full disk. So the library lays the file out in memory, with contiguous datasets, and rows
go to their byte offsets by plain system calls. Unwritten rows are holes and take no disk.
"""

import io
import math
import os
import struct
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

Attributes = dict[str, dict[str, Any]]  # group -> name -> value

_BLOCK_BYTES = 1 << 22
_HEAP_ENTRY = struct.Struct("<H6xQ")  # index and size; index 0 is the free space


class Dataset(NamedTuple):
    dtype: np.dtype[Any]
    capacity: int
    row: tuple[int, ...] = ()

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.row)


class TableFile:
    """Stays attached to the file that it opened, even if another is renamed over it."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self._file = _HeapChecked(path, "r+" if writable else "r")
        self.close = weakref.finalize(self, self._file.close)
        self.tables: dict[str, Dataset] = {}
        self._offsets: dict[str, int] = {}
        # Given a file object, HDF5 takes no lock, so readers and the writer never meet.
        with h5py.File(self._file, "r") as file:
            self.attributes: Attributes = {"/": dict(file.attrs)}
            file.visititems(self._note)

    def _note(self, name: str, item: Any) -> None:
        if isinstance(item, h5py.Group):
            self.attributes[name] = dict(item.attrs)
        elif item.ndim and not item.chunks:
            self.tables[name] = Dataset(item.dtype, item.shape[0], item.shape[1:])
            self._offsets[name] = item.id.get_offset() or 0  # an empty table has none

    @classmethod
    def create(
        cls, path: Path, tables: Mapping[str, Dataset], attributes: Attributes
    ) -> "TableFile":
        sketch = _lay_out(tables, attributes)
        with path.open("wb") as file:
            file.truncate(sketch.size)
            for position, piece in sketch.pieces:
                file.seek(position)
                file.write(piece)
        return cls(path, writable=True)

    def read(self, name: str, start: int, stop: int) -> NDArray[Any]:
        table = self.tables[name]
        rows = np.empty((max(stop - start, 0), *table.row), table.dtype)
        space, position = _bytes(rows), self._offsets[name] + start * table.row_bytes
        while space.size:
            count = os.preadv(self._file.fileno(), [space.data], position)
            if count == 0:
                raise OSError(f"{self._file.name} ends early")
            space, position = space[count:], position + count
        return rows

    def blocks(self, name: str, start: int, stop: int) -> Iterator[tuple[int, NDArray[Any]]]:
        """Rows, a few megabytes at a time, each block with its first row's number."""
        length = max(_BLOCK_BYTES // max(self.tables[name].row_bytes, 1), 1)
        for first in range(start, stop, length):
            yield first, self.read(name, first, min(first + length, stop))

    def write(self, name: str, start: int, rows: NDArray[Any]) -> None:
        table = self.tables[name]
        if rows.shape[1:] != table.row or start + len(rows) > table.capacity:
            raise ValueError(f"rows {rows.shape} from {start} do not fit {name}, {table}")
        data = _bytes(np.ascontiguousarray(rows, table.dtype))
        position = self._offsets[name] + start * table.row_bytes
        while data.size:
            count = os.pwrite(self._file.fileno(), data.data, position)
            data, position = data[count:], position + count

    def modify(self, group: str, **values: int) -> None:
        """Change existing attributes. They keep their size and place."""
        if any(self.attributes[group][name] != value for name, value in values.items()):
            with h5py.File(self._file, "r+") as file:
                for name, value in values.items():
                    file[group].attrs.modify(name, value)
            self.attributes[group].update(values)

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def is_at(self, path: Path) -> bool:
        return os.path.samestat(os.fstat(self._file.fileno()), path.stat())


def _bytes(rows: NDArray[Any]) -> NDArray[np.uint8]:
    return rows.reshape(-1).view(np.uint8)


class _HeapChecked(io.FileIO):
    """HDF5 loops for ever on a global heap, the home of text attributes, that is partly zeroed."""

    def readinto(self, buffer: Any, /) -> int:
        position, count = self.tell(), super().readinto(buffer)
        if bytes(memoryview(buffer)[:4]) == b"GCOL":
            end = position + self._heap_entry(position)[1]
            position += _HEAP_ENTRY.size
            while position + _HEAP_ENTRY.size <= end:
                index, size = self._heap_entry(position)
                if index == size == 0:
                    raise ValueError("its text is partly erased")
                position += _HEAP_ENTRY.size + size + -size % 8 if index else size
        return count

    def _heap_entry(self, position: int) -> tuple[int, int]:
        entry = os.pread(self.fileno(), _HEAP_ENTRY.size, position)
        return _HEAP_ENTRY.unpack(entry.ljust(_HEAP_ENTRY.size, b"\0"))


class _Sketch(io.BytesIO):
    """A file that only notes what HDF5 writes where, so the room for rows costs no memory."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[tuple[int, bytes]] = []
        self.size = 0

    def write(self, data: Any) -> int:
        self.pieces.append((self.tell(), bytes(data)))
        self.seek(len(data), os.SEEK_CUR)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        self.size = size or 0
        return self.size


def _lay_out(tables: Mapping[str, Dataset], attributes: Attributes) -> _Sketch:
    sketch = _Sketch()
    with h5py.File(sketch, "w", libver="earliest") as file:
        for group, values in attributes.items():
            file.require_group(group).attrs.update(values)
        for name, table in tables.items():
            plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            plan.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            plan.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            file.create_dataset(name, (table.capacity, *table.row), table.dtype, dcpl=plan)
    return sketch
