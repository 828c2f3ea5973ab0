"""Two things that a run needs from the file system: atomic replacement and one writer."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..errors import InputError

LOCK = ".lock"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path which becomes `path`, whole, if the block succeeds."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        _sync(draft)
        draft.replace(path)
        _sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold the folder's lock. The kernel frees it when the process ends, however it ends."""
    with (folder / LOCK).open("a") as lock:
        deadline = time.monotonic() + 1  # outlasts the probe of `is_locked`
        while not _take(lock, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise InputError(f"another dustlane is writing to {folder}; wait for it or stop it")
            time.sleep(0.05)
        for pattern in (".*.h5.*.part", "cuts/.*.part"):  # left by a kill, and large
            for draft in folder.glob(pattern):
                draft.unlink()
        yield


def is_locked(folder: Path) -> bool:
    try:
        with (folder / LOCK).open() as lock:
            return not _take(lock, fcntl.LOCK_SH)
    except OSError:  # then no writer could have locked it
        return False


def _take(lock: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        raise OSError(
            f"cannot lock {lock.name} ({error.strerror}); keep runs on a file system with flock"
        ) from None
    return True
