"""``results.jsonl``: a line for each scan that ``watch`` has judged. It is also what a restart goes by."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from baggage_seg.errors import InputError
from baggage_seg.io.arrivals import Arrival
from baggage_seg.io.atomic import writing

JOURNAL_FILE, LINE_FORMAT = "results.jsonl", "baggage_seg line 1"
ALIASES_FILE = ".results.aliases"
_START = json.dumps({"format": LINE_FORMAT}).encode()[:-1]


class _Entry(NamedTuple):
    identity: str
    content_id: str


class Journal:
    """Remembers the latest line of each scan path.

    ``chmod`` or a new hard link changes a scan's identity but not its content. The new identity is then stored in
    ``ALIASES_FILE`` as an alias of the line's ``id``, so the scan is neither reported nor read again.
    """

    def __init__(self, folder: Path) -> None:
        self.path, self._aliases_path = folder / JOURNAL_FILE, folder / ALIASES_FILE
        self._entries: dict[str, _Entry] = {}
        self._aliases: dict[str, str] = {}
        with writing(self.path), self.path.open("a+b") as file:
            file.seek(0)
            whole = 0
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n") and _START.startswith(line[: len(_START)]):
                    file.truncate(whole)  # a kill or a full disk cut it short, so its scan is not reported yet
                    break
                whole += len(line)
                if line.strip():
                    self._load_line(line, number)
        with suppress(OSError):
            rows = map(str.split, self._aliases_path.read_text("ascii", "replace").splitlines())
            self._aliases = {row[0]: row[1] for row in rows if len(row) == 2}

    def _load_line(self, line: bytes, number: int) -> None:
        with suppress(ValueError, KeyError, TypeError):
            if (entry := json.loads(line))["format"] == LINE_FORMAT and line.endswith(b"\n"):
                return self._remember_entry(entry)
        raise InputError(self.path, f"line {number} is none that watch wrote", "Mend it, or choose another folder")

    def _remember_entry(self, entry: dict[str, Any]) -> None:
        self._entries[entry["scan"]] = _Entry(entry["id"], entry.get("content_id", ""))

    def add(self, entry: dict[str, Any]) -> dict[str, Any]:
        entry = {"format": LINE_FORMAT} | entry
        with writing(self.path), self.path.open("ab") as file:
            file.write(json.dumps(entry).encode() + b"\n")
        self._remember_entry(entry)
        return entry

    def is_reported(self, arrival: Arrival, content_id: str | None = None) -> bool:
        """Whether the latest line of the scan's path describes it: by its files' states, or by ``content_id``."""
        if not (entry := self._entries.get(str(arrival.scan))):
            return False
        alias = self._aliases.get(entry.identity)
        if arrival.identity in (entry.identity, alias):
            return True
        # Up to version 0.6, a line's id was the size_time_id. It is trusted once; the alias then tracks the files.
        if content_id == entry.content_id or (alias is None and entry.identity == arrival.size_time_id):
            self._aliases[entry.identity] = arrival.identity
            with suppress(OSError), self._aliases_path.open("a", encoding="ascii") as file:  # it is only a cache
                file.write(f"\n{entry.identity} {arrival.identity}")
            return True
        return False

    def has_same_size_and_time(self, arrival: Arrival) -> bool:
        entry = self._entries.get(str(arrival.scan))
        return entry is not None and entry.content_id.startswith(arrival.size_time_id)
