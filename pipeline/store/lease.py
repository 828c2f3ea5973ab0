"""One writer for a run folder, on file systems whose locks work, stay on one node, or fail.

A writer makes an empty file whose name says who it is, and goes ahead if it then sees no other.
It touches that file every few seconds. A claim is set aside once its process is known to have
ended, or has let the lease lapse. A kernel lock can show that a silent
writer lives, but never that it has died: a lock may not reach this node.
"""

import errno
import logging
import os
import random
import re
import socket
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from ..errors import InputError

log = logging.getLogger(__name__)

BEAT_SECONDS = 3.0
LEASE_SECONDS = 30.0
_NAME = re.compile(r"\.lock\.([\w-]*)\.(\d+)\.(\w+)\.(\d*)\.(\d+)\.\w+")


class Claim(NamedTuple):
    file: Path
    host: str
    pid: int
    kernel: str  # where that process id has its meaning
    job: str  # Slurm's id, if any
    restarts: int

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}" + (f", job {self.job}" if self.job else "")


class Lease(NamedTuple):
    file: Path
    usurped: bool  # from a writer that fell silent, and might yet wake

    def check(self) -> None:
        if not self.file.exists():
            raise OSError(f"another dustlane has taken over {self.file.parent}; this one stops")


@contextmanager
def sole_writer(folder: Path) -> Iterator[Lease]:
    """Refuses if there is a live writer. May wait out the lease of one that died elsewhere."""
    usurped = False
    while True:
        for other in _claims(folder):
            usurped |= _set_aside(other)
        with _claiming(folder) as file:
            if [claim.file for claim in _claims(folder)] == [file]:
                for pattern in (".*.h5.*.part", "cuts/.*.part"):  # left by a kill, and large
                    for draft in folder.glob(pattern):
                        draft.unlink(missing_ok=True)
                yield Lease(file, usurped)
                return
        time.sleep(random.SystemRandom().uniform(0.02, 0.3))  # two came at once


def live_writer(folder: Path) -> Claim | None:
    """Answers at once, so a writer that died on another node counts until its lease lapses."""
    for claim in _claims(folder):
        if (alive := _is_alive(claim)) is None:
            alive = time.time() - (_last_beat(claim.file) or 0) < LEASE_SECONDS
        if alive:
            return claim
    return None


@contextmanager
def _claiming(folder: Path) -> Iterator[Path]:
    host = re.sub(r"[^\w-]", "_", socket.gethostname().partition(".")[0], flags=re.ASCII)
    job, restarts = _job()
    file = folder / f".lock.{host}.{os.getpid()}.{_kernel()}.{job}.{restarts}.{os.urandom(4).hex()}"
    done = threading.Event()
    with file.open("xb") as held:
        heart = threading.Thread(target=_beat, args=(held, done), daemon=True)
        heart.start()
        try:
            yield file
        finally:
            done.set()
            heart.join()
            file.unlink(missing_ok=True)


def _beat(held: IO[bytes], done: threading.Event) -> None:
    while True:
        # A POSIX lock, as GPFS keeps flock to one node. It is taken anew each time, because a
        # process loses it by closing any copy of the file.
        with suppress(OSError):
            os.lockf(held.fileno(), os.F_TLOCK, 0)
        if done.wait(BEAT_SECONDS):
            return
        with suppress(OSError):
            os.utime(held.fileno())


def _claims(folder: Path) -> list[Claim]:
    found = [(file, _NAME.fullmatch(file.name)) for file in folder.glob(".lock.*")]
    return [Claim(file, m[1], int(m[2]), m[3], m[4], int(m[5])) for file, m in found if m]


def _set_aside(claim: Claim) -> bool:
    """Remove a dead writer's claim, or refuse. Returns whether its death is only presumed."""
    alive = _is_alive(claim)
    if alive is None:
        log.warning("%s was last held by %s; watching for a sign of life", claim.file.parent, claim)
    if alive or (alive is None and _beats(claim.file)):
        raise InputError(
            f"another dustlane is writing to {claim.file.parent} ({claim}); wait for it or stop it"
        )
    try:
        claim.file.unlink()
    except FileNotFoundError:  # it left in good order
        return False
    return alive is None


def _is_alive(claim: Claim) -> bool | None:
    """None if only its beat can tell."""
    holds = _holds_open(claim) if claim.kernel == _kernel() else None
    job, restarts = _job()
    # If this job was requeued, the lock of its lost node may still stand.
    is_predecessor = bool(job) and claim.job == job and claim.restarts < restarts
    if holds or (not is_predecessor and _is_locked(claim.file)):
        return True
    return holds


def _holds_open(claim: Claim) -> bool | None:
    """Not fooled by a process id that is used again, nor by the copy of a live run's folder."""
    try:
        os.kill(claim.pid, 0)
        for descriptor in Path(f"/proc/{claim.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if descriptor.readlink().name == claim.file.name:
                    return descriptor.samefile(claim.file)
    except ProcessLookupError:
        return False
    except OSError:  # another user's, or no /proc
        return None
    return False


def _is_locked(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as claim:
        try:
            os.lockf(claim.fileno(), os.F_TEST, 0)
        except OSError as error:
            return error.errno in (errno.EACCES, errno.EAGAIN)
    return False


def _beats(file: Path) -> bool:
    """Watch until the lease lapses; and for three beats at least, as two clocks may differ."""
    if (first := _last_beat(file)) is None:
        return False
    left = LEASE_SECONDS - max(time.time() - first, 0)
    deadline = time.monotonic() + max(left, 3 * BEAT_SECONDS)
    while (last := _last_beat(file)) == first and time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 10)
    return last not in (first, None)


def _last_beat(file: Path) -> float | None:
    try:
        with file.open("rb") as claim:  # NFS may answer a plain stat from its cache
            return os.fstat(claim.fileno()).st_mtime
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ESTALE):
            return None
        raise


def _job() -> tuple[str, int]:
    job = os.environ.get("SLURM_JOB_ID", "")
    return job if job.isdigit() else "", int(os.environ.get("SLURM_RESTART_COUNT") or 0)


def _kernel() -> str:
    """Names this boot of this machine, and the container within it."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        place = boot + str(Path("/proc/self/ns/pid").readlink())
    except OSError:
        place = socket.gethostname()
    return f"{zlib.crc32(place.encode()):08x}"
