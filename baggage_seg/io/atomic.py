"""Outputs that appear whole or not at all."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from baggage_seg.errors import DiskFull, InputError

TEMPORARY = "." + "[0-9a-f]" * 8 + "-*"


@contextmanager
def atomic_path(path: str | Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside ``path``, with the same suffixes, that replaces ``path`` if the block succeeds.

    A ``durable`` file reaches the disk first, so that a power cut too leaves the old one or the new.
    """
    path = Path(path)
    temporary = path.parent / f".{uuid.uuid4().hex[:8]}-{path.name}"
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            if durable:
                with temporary.open("r+b") as file:
                    os.fsync(file)
            temporary.replace(path)
    finally:
        _remove_file(temporary)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot be written ({error.strerror or error})"
        kind = DiskFull if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
        raise kind(path, cause, "Choose a writable folder with free space") from error


def lock_file(folder: Path, name: str) -> Path:
    return folder / f".{name}.lock"


def claim(folder: Path, name: str, *, wait: float = 0) -> AbstractContextManager:
    """Keep others who claim ``name`` out of the folder until the result is exited, or this process dies."""
    from filelock import FileLock, Timeout

    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(lock_file(folder, name)).acquire(timeout=wait)
        except Timeout as error:
            cause = f"is in use by another `{name}`"
            raise InputError(folder, cause, "Wait for that to end, or choose another folder") from error


@contextmanager
def hold_lock(directory: Path, key: str) -> Iterator[None]:
    """Wait until no other process holds ``key`` in ``directory``, and hold it. No lock file remains afterwards.

    If the lock file cannot be created, as on a full disk, the block still runs: it may have outdated files to delete,
    and its own writes report the error.
    """
    from filelock import FileLock

    path = lock_file(directory, hashlib.sha256(os.fsencode(key)).hexdigest()[:16])
    with ExitStack() as cleanup:
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            cleanup.enter_context(FileLock(path))
            cleanup.callback(_remove_file, path)  # before the release; filelock retries on an unlinked inode
        yield


def _remove_file(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def clear_leftovers(folder: Path) -> None:
    """Remove what a killed process was writing. Only the folder's sole writer may."""
    for path in folder.glob(TEMPORARY):
        _remove_file(path)


def write_text(text: str, path: str | Path) -> None:
    with atomic_path(path) as temporary:
        # A file name that is not UTF-8 holds lone surrogates; their backslash form is also JSON's own escape.
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(data: Any, path: str | Path) -> None:
    """Write indented UTF-8 JSON, atomically."""
    write_text(json.dumps(data, indent=2, ensure_ascii=False) + "\n", path)
