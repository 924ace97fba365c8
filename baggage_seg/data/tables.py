"""Tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from baggage_seg.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv")
MAX_BYTES = 32 * 2**20
MAX_TITLE_LINES = 50

Columns = Mapping[str, Sequence[str]]  # the headings that may stand for each column, best first


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(path, f"is larger than {MAX_BYTES >> 20} MB", "Give a list of cases, not their data")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(path, "is not UTF-8 text", "Save it as UTF-8 ('CSV UTF-8' in a spreadsheet)") from None
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path") from None


def heading_key(heading: str) -> str:
    """'Image paths' and 'image' are the same heading."""
    return re.sub(r"(?<=.)(file)?(path|name|id)?s?$", "", re.sub(r"[\W_]", "", heading.casefold()))


def find_columns(headings: Sequence[str], columns: Columns) -> dict[str, list[int]]:
    """The positions of each column that is present, under its best heading."""
    keys = [heading_key(heading) for heading in headings]
    best = {column: next((word for word in words if word in keys), None) for column, words in columns.items()}
    return {column: [n for n, key in enumerate(keys) if key == word] for column, word in best.items() if word}


def read_table(path: Path, columns: Columns, required: Sequence[str]) -> list[tuple[str, dict[str, str]]] | None:
    """Each row's place and its cells by column, or None if no line has the ``required`` headings."""
    lines = io.StringIO(read_text(path)).readlines()
    for start, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in ",;\t|":
            headings = [cell.strip() for cell in line.split(delimiter)]
            if find_columns(headings, columns).keys() >= set(required):
                return _rows(path, lines, start, delimiter, columns)
    return None


def _rows(
    path: Path, lines: list[str], start: int, delimiter: str, columns: Columns
) -> list[tuple[str, dict[str, str]]]:
    # Strict, or an unclosed quote would swallow the rows after it; but padding after a closing quote is harmless.
    unpadded = (re.sub(rf'" +(?=[{delimiter}]|$)', '"', line) for line in lines[start:])
    reader = csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True)
    table, line = [], start + 1
    try:
        for row in reader:
            table.append((f"{path}, line {line}", [cell.strip() for cell in row]))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}", f"is not valid CSV ({error})", "Check its quotes") from None
    (place, headings), *body = table
    positions = find_columns(headings, columns)
    for column, (first, *others) in positions.items():
        if others:
            cause = f"has both {headings[first]!r} and {headings[others[0]]!r} as its {column} column"
            raise InputError(place, cause, "Rename one of them")
    rows = []
    for place, cells in body:
        if any(cells[len(headings) :]):
            raise InputError(place, "has more cells than headings", f"Put quotes round text that holds {delimiter!r}")
        if any(cells) and cells != headings and (any(cells[1:]) or not cells[0].startswith("#")):
            cells += [""] * len(headings)
            rows.append((place, {column: cells[first] for column, (first,) in positions.items()}))
    return rows
