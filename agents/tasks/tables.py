"""Rows from a JSON Lines, JSON, CSV, TSV, Parquet or Excel file, local or at any fsspec URL."""

import csv
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from gzip import BadGzipFile
from io import DEFAULT_BUFFER_SIZE, BufferedReader, TextIOWrapper
from itertools import chain
from json import detect_encoding
from pathlib import PurePosixPath
from typing import IO, Any

import fsspec
from fsspec.utils import infer_compression
from pydantic_core import from_json

from ..errors import InputError, first_line
from ..urls import SECRET_REMOVED, without_secrets
from .columns import Columns, Row, Rows, Table, class_names, folded
from .grids import delimited_rows, workbook_rows

LONGEST_LINE = 16_000_000
LONGEST_JSON = 500_000_000
"""In characters. A JSON file is parsed whole, and the other formats stream."""
_ENCODING_SAMPLE = 4_000_000
_OTHER_CODE_PAGES = ("cp874", "cp932", "cp949", "gb18030", *(f"cp125{last}" for last in "013456"))
"""Text in one of these is refused, where it would pass for garbled Windows-1252."""
_CLEAR_LEAD = 0.05
"""By how much another code page must be likelier. On a few rows, chance decides anything less."""
_LISTS_OF_ROWS = ("data", "rows", "examples", "items", "records", "questions", "problems", "train", "test")


def table_format(path: str) -> str | None:
    suffix = PurePosixPath(without_secrets(path).lower().removesuffix(".gz")).suffix
    return suffix if suffix in _READERS else None


def read_table(path: str, columns: Columns) -> Rows:
    """Stream a file's rows, without the empty ones. A CSV cell is always text, just as it was typed."""
    return iter(file_table(path, columns))


def file_table(path: str, columns: Columns) -> Table:
    return Table(path, columns, _file_rows)


def _file_rows(table: Table) -> Rows:
    path = table.name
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
    try:
        with fs.open(inner, "rb", compression=infer_compression(without_secrets(path))) as file:
            for place, row in _READERS[suffix](file, table):
                if any(row.values()) or any(value not in (None, "") for value in row.values()):
                    yield place, row
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20].decode(errors="replace")
        raise InputError(f"{path} is not UTF-8 text, near {near!r}: save it again as UTF-8.") from None
    except (InputError, UnicodeError, EOFError, zlib.error, BadGzipFile) as error:
        raise InputError(f"{path}, {error}") from None
    except Exception as error:
        if "://" not in path:
            raise
        # Each store has errors of its own, and their tracebacks would show the URL's secrets.
        raise InputError(f"Cannot read {path}: {first_line(error)}.") from None


def _text(file: Any, encoding_of: Callable[[bytes], str], sample_size: int = DEFAULT_BUFFER_SIZE) -> IO[str]:
    buffered = BufferedReader(file, sample_size)
    return TextIOWrapper(buffered, encoding_of(buffered.peek()))


def _spreadsheet_encoding(sample: bytes) -> str:
    """A file with any line of UTF-8 is read as that, so that a stray byte is refused and garbles nothing."""
    unicode = detect_encoding(sample)
    lines = sample.decode(errors="replace").splitlines()
    has_utf_8 = any(not line.isascii() and "\ufffd" not in line for line in lines)
    if unicode != "utf-8" or has_utf_8 or sample.isascii():
        return unicode
    from chardet import detect_all

    among = ("utf-8", "cp1252", *_OTHER_CODE_PAGES)
    found = detect_all(
        sample, ignore_threshold=True, max_bytes=len(sample), include_encodings=among, compat_names=False
    )
    likely = [each["encoding"] for each in found if each["confidence"] > found[0]["confidence"] - _CLEAR_LEAD]
    return "cp1252" if "cp1252" in likely else "utf-8"


def _lines(file: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE + 1), ""), 1):
        if len(line) > LONGEST_LINE:
            raise InputError(f"line {number}: longer than the limit of {LONGEST_LINE:,} characters.")
        yield line


def _record(value: Any, place: str) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{place}: a row must be a JSON object, not {value!r:.40}.")
    return value


def _json_lines(file: IO[bytes], table: Table) -> Rows:
    rename = table.columns.namer()
    for number, line in enumerate(_lines(_text(file, detect_encoding)), 1):
        if not line.isspace():
            place = f"line {number}"
            try:
                value = from_json(line, cache_strings="keys")
            except ValueError as error:
                reason = str(error).partition(" at line ")[0]
                hint = " A file that is one list is named .json." if line.startswith("[") else ""
                raise InputError(f"{place}: not valid JSON ({reason}).{hint}") from None
            yield place, rename(_record(value, place))


def _json(file: IO[bytes], table: Table) -> Rows:
    """A list of rows, an object that holds such lists, or one row."""
    text = _text(file, detect_encoding).read(LONGEST_JSON + 1)
    if len(text) > LONGEST_JSON:
        raise InputError(f"at over {LONGEST_JSON:,} characters, is too long for JSON: use JSON Lines.")
    try:
        value = from_json(text) if text.strip() else []
    except ValueError as error:
        hint = " A file with an object on each line is named .jsonl." if "trailing char" in str(error) else ""
        raise InputError(f"read as JSON: {error}.{hint}") from None
    rename = table.columns.namer()
    held = _held_lists(value, table.columns) if isinstance(value, dict) else {}
    lists = held or {"": value if isinstance(value, list) else [value]}
    for within, items in lists.items():
        for number, item in enumerate(items, 1):
            place = f"row {number}{within}"
            yield place, rename(_record(item, place))


def _held_lists(value: Row, columns: Columns) -> dict[str, list[Any]]:
    """The lists of rows in an object, unless it is itself a row, whose lists are its options or messages."""
    held = {
        key: item
        for key, item in value.items()
        if item and isinstance(item, list) and isinstance(item[0], dict)
    }
    if any(map(columns.leads, value)):
        # That may be only a description, beside the rows.
        others = {} if columns.format_1 else {k: v for k, v in held.items() if folded(k) in _LISTS_OF_ROWS}
        held = {key: item for key, item in others.items() if any(map(columns.leads, item[0]))}
    return {f" of {key}": item for key, item in held.items()}


def _delimited(file: IO[bytes], table: Table) -> Rows:
    csv.field_size_limit(max(LONGEST_LINE, csv.field_size_limit()))
    return delimited_rows(_lines(_text(file, _spreadsheet_encoding, _ENCODING_SAMPLE)), table)


def _parquet(file: IO[bytes], table: Table) -> Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rename = table.columns.namer()
    try:
        # An Arrow thread that still holds the file as the interpreter exits aborts the process.
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # Only the hub's files have these.
            table.class_names = class_names(
                from_json(parquet.metadata.metadata[b"huggingface"])["info"]["features"]
            )
        batches = parquet.iter_batches(batch_size=1024, use_threads=False)
        for number, row in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
            yield f"row {number}", rename(row)
    except pa.ArrowException as error:
        raise InputError(f"read as Parquet: {error}") from None


_READERS: dict[str, Callable[[Any, Table], Rows]] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".parquet": _parquet,
    ".xlsx": workbook_rows,
}
