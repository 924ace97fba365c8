"""Tell whether a process of this machine has a file open for writing. Only Linux can, and only to the file's owner."""

import os
import signal
import stat
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path


class WriterDetector:
    """Linux refuses a read lease on a file that has a writer.

    NFS without a delegation and SMB without an oplock refuse it with no writer at all. So a refusal counts by itself
    only on a block device that has granted a lease before. Elsewhere ``/proc`` must show the writer.
    """

    def __init__(self) -> None:
        self._trusted_devices: set[int] = set()

    def has_writer(self, paths: Iterable[Path]) -> bool:
        refused = {path: device for path in paths if (device := self._find_refusing_device(path)) is not None}
        if not self._trusted_devices.isdisjoint(refused.values()):
            return True
        return bool(refused) and _has_visible_writer({str(path.resolve()) for path in refused})

    def _find_refusing_device(self, path: Path) -> int | None:
        """The device number of ``path`` if a read lease on it fails with ``EAGAIN``."""
        if sys.platform != "linux":
            return None
        import fcntl

        with suppress(OSError), path.open("rb") as file:
            device = os.fstat(file.fileno()).st_dev
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a lease break sends SIGIO by default, which is fatal
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return device
            if os.major(device):  # network file systems have anonymous devices, with the major number 0
                self._trusted_devices.add(device)
        return None


def _has_visible_writer(resolved_paths: Collection[str]) -> bool:
    for link in Path("/proc").glob("[0-9]*/fd/*"):
        with suppress(OSError):  # the descriptor was closed meanwhile
            # The link's mode reflects how the file was opened.
            if str(link.readlink()) in resolved_paths and link.lstat().st_mode & stat.S_IWUSR:
                return True
    return False
