"""Open a user's text file, or say why not."""

from pathlib import Path

from .errors import InputError


def require_file(path: Path, max_bytes: float = float("inf")) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'a folder, not a file' if path.is_dir() else 'no such file'}")
    if (size := path.stat().st_size) > max_bytes:
        raise InputError(
            f"{path} has {size / 2**20:.1f} MiB; the limit for such a file is "
            f"{max_bytes / 2**20:g} MiB"
        )


def read_text(path: Path, max_bytes: int) -> str:
    require_file(path, max_bytes)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as plain text in UTF-8") from None
