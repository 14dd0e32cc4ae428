"""Traces on disk: immutable Parquet shards."""

import time
from collections.abc import Iterator, Sequence
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from ...agents.debate.trace import Trace
from ...agents.errors import InputError
from .folder import Folder

_TURN = pa.struct(
    {
        "round": pa.int32(),
        "agent": pa.string(),
        "model": pa.string(),
        "text": pa.string(),
        "answer": pa.string(),
        "finish_reason": pa.string(),
        "prompt_tokens": pa.int64(),
        "completion_tokens": pa.int64(),
        "persona": pa.string(),
    }
)
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "sample": pa.int32(),
        "question": pa.string(),
        "gold": pa.string(),
        "answer": pa.string(),
        "correct": pa.bool_(),
        "score": pa.float64(),
        "kind": pa.string(),
        "options": pa.list_(pa.string()),
        "category": pa.string(),
        "turns": pa.list_(_TURN),
    }
)


class Shards:
    """The traces of one stage, in its `traces` subfolder."""

    def __init__(self, stage: Folder) -> None:
        self.folder = stage / "traces"

    def add(self, records: Sequence[dict[str, Any]]) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(pa.Table.from_pylist(records, SCHEMA), sink, compression="zstd")
        self.folder.write(f"{time.time_ns()}-{uuid4().hex[:8]}.parquet", sink.getvalue().to_pybytes())

    def tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """One table for each shard, oldest first."""
        for name in self.folder.names():
            if name.endswith(".parquet"):
                try:
                    yield pq.ParquetFile(pa.BufferReader(self.folder.read(name))).read(columns)
                except pa.ArrowException:
                    raise InputError(
                        f"{self.folder}/{name} is damaged: delete it, and the next run redoes its debates."
                    ) from None

    def count(self) -> int:
        return sum(map(len, self.tables(["sample"])))

    def records(self, columns: list[str] | None = None) -> Iterator[dict[str, Any]]:
        for table in self.tables(columns):
            yield from table.to_pylist()

    def light_records(self) -> Iterator[dict[str, Any]]:
        """Records without the turns' text, which is most of a shard."""
        turn = [f"turns.list.element.{field.name}" for field in _TURN if field.name != "text"]
        return self.records([*(name for name in SCHEMA.names if name != "turns"), *turn])

    def __iter__(self) -> Iterator[Trace]:
        return map(Trace.from_record, self.records())
