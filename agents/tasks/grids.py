"""Rows from a grid of cells under a header, as a CSV file or a spreadsheet has them."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from ..errors import InputError, first_line
from .columns import Columns, Rows, Table, folded
from .headers import MOST_TITLE_LINES, delimiter_without_header, find_header, header_line, no_header

LARGEST_WORKBOOK = 1_000_000_000
"""In bytes, once it is unzipped. A sheet is parsed whole."""
_MOST_PADDED = 1000
"""In a wider table, a short row gains only the known columns, or its cost would be the header's."""
_FENCE = ["```"]
"""The last line of a table that was copied from a chat."""

_Records = Iterable[tuple[str, Sequence[Any]]]


def delimited_rows(lines: Iterator[str], table: Table) -> Rows:
    columns, top = table.columns, list(islice(lines, MOST_TITLE_LINES))
    if columns.header:
        skipped, table.delimiter = 0, delimiter_without_header(top, table)
    else:
        skipped, table.delimiter = header_line(top, columns)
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
        if not _filled(cells) or (cells == _FENCE and not columns.format_1):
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
    return isinstance(cell, str) and len(cell) < len(name) + 20 and folded(cell.strip('\ufeff"')) == name


def workbook_rows(file: IO[bytes], table: Table) -> Rows:
    """The rows of every sheet that is not hidden and has a header, but for notes beside the data."""
    columns, sheets, start = table.columns, list[_Sheet](), ""
    for name, grid in _sheets(file):
        top = list(islice(grid, MOST_TITLE_LINES))
        texts = [[str(cell).strip() for cell in cells] for cells in top]
        start = start or next((" ".join(cells) for cells in texts if any(cells)), "")
        if columns.header:
            sheets.append(_Sheet(name, enumerate(chain(top, grid), 1), 0))
        elif header := find_header(texts, columns):
            at = len(top) - 1 - header.lines_below
            rank = min(columns.leading.index(folded(cell)) for cell in texts[at] if columns.leads(cell))
            sheets.append(_Sheet(name, enumerate(chain(top[at:], grid), at + 1), rank, header.known > 1))
    if not sheets:
        raise no_header("row 1", start, columns)
    likeliest = min(sheet.rank for sheet in sheets)
    for sheet in sheets:
        if sheet.rank == likeliest or sheet.is_sure:
            records = ((f"row {number} of {sheet.name}", cells) for number, cells in sheet.rows)
            yield from _under_header(records, columns, "Name every column in task.header.")


class _Sheet(NamedTuple):
    name: str
    rows: Iterable[tuple[int, Sequence[Any]]]
    rank: int
    """Low where its header has a `question`, and high where it has only a `description`, as notes do."""
    is_sure: bool = True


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
