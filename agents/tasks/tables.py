"""Rows from a JSON Lines, JSON, CSV, TSV or Parquet file, local or at any fsspec URL."""

import csv
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from gzip import BadGzipFile
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import IO, Any

import fsspec
from fsspec.utils import infer_compression
from pydantic_core import from_json

from ..errors import InputError, first_line
from ..urls import SECRET_REMOVED, without_secrets

Row = dict[str, Any]
Rows = Iterator[tuple[str, Row]]
"""Each row with its place in the file, such as `line 7`."""

LONGEST_LINE = 16_000_000
LONGEST_JSON = 500_000_000
"""In characters. A JSON file is parsed whole, and the other formats stream."""
_MOST_TITLE_LINES = 50


@dataclass(frozen=True)
class Columns:
    """The columns that a reader knows. They match in any case, and others keep their names."""

    known: Collection[str]
    leading: Sequence[str]
    """Every table has one of these, which is how its header is told from a title."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """A known column's name in this file."""
    header: Sequence[str] = ()
    """The columns of a CSV file that has no header."""

    def name(self, typed: str) -> str:
        folded = _fold(typed)
        for ours, theirs in self.renamed.items():
            if folded == _fold(theirs):
                return ours
        if folded in self.renamed:
            return f"unused {typed}"
        return folded if folded in self.known else typed

    def namer(self) -> Callable[[Row], Row]:
        """Renames a row's keys. Rows nearly always share theirs, so the work is done once."""

        @lru_cache(maxsize=64)
        def names(keys: tuple[str, ...]) -> tuple[str, ...] | None:
            return None if (renamed := tuple(map(self.name, keys))) == keys else renamed

        def rename(row: Row) -> Row:
            keys = names(tuple(row))
            return dict(zip(keys, row.values(), strict=True)) if keys else row

        return rename


def _fold(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def table_format(path: str) -> str | None:
    suffix = PurePosixPath(without_secrets(path).lower().removesuffix(".gz")).suffix
    return suffix if suffix in _READERS else None


def read_table(path: str, columns: Columns) -> Rows:
    """Stream a file's rows, without the empty ones. A CSV cell is always text, just as it was typed."""
    if path.endswith(SECRET_REMOVED):
        raise InputError(f"{path} had a password or a query, which Moot never stores: give its URL again.")
    try:
        fs, inner = fsspec.url_to_fs(path)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {path}: {error}.") from None
    if not fs.isfile(inner):
        raise InputError(f"{path} is not a file.")
    if (suffix := table_format(path)) is None:
        raise InputError(
            f"{path} is not a table that Moot reads: its name must end in {', '.join(_READERS)}."
        )
    mode = {"mode": "rb"} if suffix == ".parquet" else {"mode": "rt", "encoding": "utf-8-sig"}
    try:
        with fs.open(inner, compression=infer_compression(without_secrets(path)), **mode) as file:
            for place, row in _READERS[suffix](file, columns):
                if any(row.values()) or any(value not in (None, "") for value in row.values()):
                    yield place, row
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it again as UTF-8.") from None
    except (InputError, EOFError, zlib.error, BadGzipFile) as error:
        raise InputError(f"{path}, {error}") from None
    except Exception as error:
        if "://" not in path:
            raise
        # Each store has errors of its own, and their tracebacks would show the URL's secrets.
        raise InputError(f"Cannot read {path}: {first_line(error)}.") from None


def _lines(file: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE + 1), ""), 1):
        if len(line) > LONGEST_LINE:
            raise InputError(f"line {number}: longer than the limit of {LONGEST_LINE:,} characters.")
        yield line


def _record(value: Any, place: str) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{place}: a row must be a JSON object, not {value!r:.40}.")
    return value


def _json_lines(file: IO[str], columns: Columns) -> Rows:
    rename = columns.namer()
    for number, line in enumerate(_lines(file), 1):
        if not line.isspace():
            place = f"line {number}"
            try:
                value = from_json(line, cache_strings="keys")
            except ValueError as error:
                reason = str(error).partition(" at line ")[0]
                raise InputError(f"{place}: not valid JSON ({reason}).") from None
            yield place, rename(_record(value, place))


def _json(file: IO[str], columns: Columns) -> Rows:
    """A list of rows, an object that holds such lists, or one row."""
    text = file.read(LONGEST_JSON + 1)
    if len(text) > LONGEST_JSON:
        raise InputError(f"at over {LONGEST_JSON:,} characters, is too long for JSON: use JSON Lines.")
    try:
        value = from_json(text) if text.strip() else []
    except ValueError as error:
        hint = " A file with an object on each line is named .jsonl." if "trailing char" in str(error) else ""
        raise InputError(f"read as JSON: {error}.{hint}") from None
    rename = columns.namer()
    lists = {"": value if isinstance(value, list) else [value]}
    if isinstance(value, dict) and rename(value).keys().isdisjoint(columns.leading):
        held = {f" of {key}": item for key, item in value.items() if isinstance(item, list)}
        lists = {key: item for key, item in held.items() if item and isinstance(item[0], dict)} or lists
    for within, items in lists.items():
        for number, item in enumerate(items, 1):
            place = f"row {number}{within}"
            yield place, rename(_record(item, place))


def _find_header(lines: Sequence[str], columns: Columns) -> tuple[int, str]:
    """The index of the header's line, and its delimiter."""
    for index, line in enumerate(lines):
        splits = {mark: [cell.strip().strip('"') for cell in line.split(mark)] for mark in ",;\t|"}
        found = [m for m, cells in splits.items() if any(columns.name(c) in columns.leading for c in cells)]
        if found:
            return index, max(found, key=lambda mark: len(splits[mark]))
    first = re.sub(r"\s+", " ", next((line for line in lines if line.strip()), "")).strip()
    wanted = columns.renamed.get(columns.leading[0], columns.leading[0])
    raise InputError(f"line 1: no header has a '{wanted}' column. The file starts with {first!r:.120}.")


def _delimited(file: IO[str], columns: Columns) -> Rows:
    csv.field_size_limit(max(LONGEST_LINE, csv.field_size_limit()))
    lines = _lines(file)
    top = list(islice(lines, _MOST_TITLE_LINES))
    skipped, delimiter = (0, ",") if columns.header else _find_header(top, columns)
    reader = csv.reader(chain(top[skipped:], lines), delimiter=delimiter, strict=True, skipinitialspace=True)
    place = f"line {skipped + 1}"
    try:
        header = [columns.name(cell.strip()) for cell in columns.header or next(reader)]
        if twice := next((name for name in header if name and header.count(name) > 1), None):
            raise InputError(f"{place}: the column '{twice}' appears twice.")
        place = f"line {skipped + reader.line_num + 1}"
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{place}: {len(cells)} cells under {len(header)} columns. "
                    f"Put double quotes around a cell that holds {delimiter!r}."
                )
            if any(map(str.strip, cells)):
                padded: Iterable[str] = chain(cells, [""] * len(header))
                yield place, {name: cell for name, cell in zip(header, padded, strict=False) if name}
            place = f"line {skipped + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{place}: a quoted cell is broken ({error}).") from None


def _parquet(file: IO[bytes], columns: Columns) -> Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rename = columns.namer()
    try:
        # An Arrow thread that still holds the file as the interpreter exits aborts the process.
        batches = pq.ParquetFile(file, pre_buffer=False).iter_batches(batch_size=1024, use_threads=False)
        for number, row in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
            yield f"row {number}", rename(row)
    except pa.ArrowException as error:
        raise InputError(f"read as Parquet: {error}") from None


_READERS: dict[str, Callable[[Any, Columns], Rows]] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".parquet": _parquet,
}
