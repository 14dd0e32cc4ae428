"""A run's debates in forms that other tools read."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, Literal

import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...agents.debate.chat import assistant, user
from ...agents.debate.trace import Trace
from ...agents.debate.transcript import defuse, render
from ...agents.errors import InputError
from .run import Run
from .shards import SCHEMA, Shards


def debates_of(run: str | Path) -> Shards:
    """The saved debates of a run, finished or not. Iterating gives each as a `Trace`."""
    stage = Run(run).find("debate")
    if stage is None:
        raise InputError(f"{run} has no debates yet.")
    return Shards(stage)


def export_debates(
    run: str | Path,
    sink: BinaryIO,
    format: Literal["jsonl", "messages", "parquet", "paper"] = "jsonl",
    min_score: float | None = None,
) -> None:
    """`messages` and `paper` are training text, so they leave out debates with no verdict."""
    tables = debates_of(run).tables()
    if min_score is not None:
        tables = (table.filter(pc.field("score") >= min_score) for table in tables)
    records = (record for table in tables for record in table.to_pylist())
    texts = ((t.problem, render(t)) for t in map(Trace.from_record, records) if t.answer is not None)
    match format:
        case "jsonl":
            _write_lines(records, sink)
        case "messages":
            chats = ({"id": p.id, "messages": [user(defuse(p.text)), assistant(text)]} for p, text in texts)
            _write_lines(chats, sink)
        case "paper":
            sink.write(b"[")
            for index, (problem, text) in enumerate(texts):
                row = {"question": problem.text, "debate_trace": text, "gold_answer": problem.gold}
                sink.write((b",\n" if index else b"\n") + _json(row))
            sink.write(b"\n]\n")
        case "parquet":
            with pq.ParquetWriter(sink, SCHEMA, compression="zstd") as writer:
                for table in tables:
                    writer.write_table(table.cast(SCHEMA))


def _json(row: Any) -> bytes:
    return json.dumps(row, ensure_ascii=False).encode()


def _write_lines(rows: Iterable[Any], sink: BinaryIO) -> None:
    sink.writelines(_json(row) + b"\n" for row in rows)
