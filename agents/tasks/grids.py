"""Rows from a grid of cells under a header, as a CSV file or a spreadsheet has them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from ..errors import InputError, first_line
from .columns import Columns, Rows, Table, folded

LARGEST_WORKBOOK = 1_000_000_000
"""In bytes, once it is unzipped. A sheet is parsed whole."""
_MOST_TITLE_LINES = 50
_MOST_PADDED = 1000
"""In a wider table, a short row gains only the known columns, or its cost would be the header's."""
_DELIMITERS = ",;\t|"

_Records = Iterable[tuple[str, Sequence[Any]]]


def delimited_rows(lines: Iterator[str], table: Table) -> Rows:
    columns, top = table.columns, list(islice(lines, _MOST_TITLE_LINES))
    skipped, table.delimiter = (0, _delimiter(top, table)) if columns.header else _header_line(top, columns)
    records = _records(chain(top[skipped:], lines), skipped, table.delimiter)
    fix = f"Put double quotes around a cell that holds {table.delimiter!r}."
    return _under_header(records, columns, fix)


def _records(lines: Iterable[str], skipped: int, delimiter: str) -> _Records:
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    place = f"line {skipped + 1}"
    try:
        for cells in reader:
            yield place, cells
            place = f"line {skipped + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{place}: a quoted cell is broken ({error}).") from None


def _delimiter(lines: Sequence[str], table: Table) -> str:
    """The one that gives most lines as many cells as the header that the user gave."""
    columns = table.columns

    def fitting(mark: str) -> int:
        rows = csv.reader(lines, delimiter=mark, skipinitialspace=True)
        return sum(len(cells) == len(columns.header) for cells in rows)

    if columns.format_1:
        return ","
    if table.name.lower().endswith((".tsv", ".tsv.gz")) and any("\t" in line for line in lines):
        return "\t"
    # Text and numbers are full of commas, and bars part a cell's options.
    return max("\t;,|", key=fitting) if any(map(fitting, _DELIMITERS)) else ","


def _header_line(lines: Sequence[str], columns: Columns) -> tuple[int, str]:
    """The index of the header's line, and its delimiter."""
    candidates = []
    for index, line in enumerate(lines):
        splits = {mark: _split(line, mark, columns) for mark in _DELIMITERS}
        if marks := [mark for mark, cells in splits.items() if any(map(columns.leads, cells))]:
            mark = max(marks, key=lambda mark: len(splits[mark]))
            below = (_split(each, mark, columns) for each in lines[index + 1 :])
            candidates.append((_likeness(splits[mark], below, columns), index, mark))
        # After an open quote, the next lines may be inside a cell.
        if candidates and (columns.format_1 or line.count('"') % 2):
            break
    if not candidates:
        raise _no_header("line 1", next((line for line in lines if line.strip()), ""), columns)
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _split(line: str, mark: str, columns: Columns) -> list[str]:
    if not columns.format_1:
        line = re.sub(r'"[^"]*(?:"|$)', lambda quoted: "…" if mark in quoted[0] else quoted[0], line)
    return [cell.strip().strip('"') for cell in line.split(mark)]


def _likeness(cells: Sequence[str], below: Iterable[Sequence[str]], columns: Columns) -> tuple[int, bool]:
    """How like a header a line is. A title such as `Problem, set 3` may hold a column's name too."""
    row = next(filter(any, below), cells)
    covers = len(row) == len(cells) and all(name for name, cell in zip(cells, row, strict=True) if cell)
    known = {name for name in map(folded, cells) if name in columns.known}
    return len(known), covers


def _no_header(place: str, start: str, columns: Columns) -> InputError:
    start = re.sub(r"\s+", " ", start[:1000]).strip()
    return InputError(
        f"{place}: no header has a '{columns.leading[0]}' column. The file starts with {start!r:.120}."
    )


def _under_header(records: _Records, columns: Columns, fix: str) -> Rows:
    records = iter(records)
    place, typed = ("task.header", columns.header) if columns.header else next(records)
    header = [columns.name(str(cell).strip()) for cell in typed]
    plain = [folded(name) for name in header]
    names = Counter(f if f in columns.known else name for f, name in zip(plain, header, strict=True) if name)
    if twice := next((name for name, count in names.items() if count > 1), None):
        raise InputError(f"{place}: the column '{twice}' appears twice.")
    width = len(header)
    blank = {name: "" for name in header if name and (width <= _MOST_PADDED or folded(name) in columns.known)}
    last = max((index for index, name in enumerate(header) if name), default=0)
    for place, cells in records:
        if len(cells) > width and _filled(cells[width:]):
            raise InputError(f"{place}: {len(cells)} cells under {width} columns. {fix}")
        if not _filled(cells):
            continue
        # Files that were joined together have a header each.
        if not columns.format_1 and len(cells) > last and all(map(_repeats, cells, plain)):
            continue
        row = dict(zip(header, cells, strict=False))
        row.pop("", None)
        yield place, blank | row if len(cells) < width else row


def _filled(cells: Iterable[Any]) -> bool:
    return any(map(str.strip, map(str, cells)))


def _repeats(cell: Any, name: str) -> bool:
    return isinstance(cell, str) and folded(cell[: len(name) + 20].strip('\ufeff"')) == name


def workbook_rows(file: IO[bytes], table: Table) -> Rows:
    """The rows of every sheet that is not hidden and has a header."""
    columns, found, start = table.columns, False, ""
    for sheet, grid in _sheets(file):
        top = list(islice(grid, _MOST_TITLE_LINES))
        texts = [[str(cell).strip() for cell in cells] for cells in top]
        start = start or next((" ".join(cells) for cells in texts if any(cells)), "")
        headers = [index for index, cells in enumerate(texts) if any(map(columns.leads, cells))]
        if columns.header or headers:
            found = True
            skipped = (
                0
                if columns.header
                else max(headers, key=lambda i: _likeness(texts[i], texts[i + 1 :], columns))
            )
            numbered = enumerate(chain(top[skipped:], grid), skipped + 1)
            records = ((f"row {number} of {sheet}", cells) for number, cells in numbered)
            yield from _under_header(records, columns, "Name every column in task.header.")
    if not found:
        raise _no_header("row 1", start, columns)


def _sheets(file: IO[bytes]) -> Iterator[tuple[str, Iterator[Sequence[Any]]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if sum(part.file_size for part in ZipFile(file).infolist()) > LARGEST_WORKBOOK:
            raise InputError(f"at over {LARGEST_WORKBOOK:,} bytes unzipped, is too large: save it as CSV.")
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
        for about in workbook.sheets_metadata:
            if about.visible == SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
                if sheet.start:
                    yield about.name, sheet.iter_rows()
    except (BadZipFile, CalamineError) as error:
        raise InputError(f"read as a spreadsheet: {first_line(error)}.") from None
