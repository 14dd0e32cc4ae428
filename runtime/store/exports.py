"""A run's debates in forms that other tools read."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...agents.debate.chat import assistant
from ...agents.debate.dissent import agreement, losing_turn
from ...agents.debate.documents import with_documents
from ...agents.debate.prompts import conversation, defused
from ...agents.debate.trace import Trace, TraceRecord
from ...agents.debate.transcript import render, winning_reply
from ...agents.errors import InputError
from .run import Run
from .shards import SCHEMA, Shards
from .stage import StageFolder

ExportFormat = Literal["jsonl", "parquet", "chat", "preferences", "messages", "paper"]
ExportRow = Mapping[str, Any]
_WITH_AGREEMENT = pa.schema([*SCHEMA, ("agreement", pa.float64()), ("first_agreement", pa.float64())])


def debates_of(run: str | Path) -> Shards:
    """The saved debates of a run, finished or not. Iterating gives each as a `Trace`."""
    return Shards(_debate_stage(run))


def _debate_stage(run: str | Path) -> StageFolder:
    stage = Run(run).find("debate")
    if stage is None:
        raise InputError(f"{run} has no debates yet.")
    return stage


def export_debates(
    run: str | Path, sink: BinaryIO, format: ExportFormat = "jsonl", min_score: float | None = None
) -> int:
    """Returns how many debates a format for training had to leave out, such as those with no verdict."""
    stage = _debate_stage(run)
    tables, documents = Shards(stage).tables(), stage.record.get("documents", {}).values()
    if min_score is not None:
        tables = (table.filter(pc.field("score") >= min_score) for table in tables)
    if format == "parquet":
        with pq.ParquetWriter(sink, _WITH_AGREEMENT, compression="zstd") as writer:
            for table in tables:
                writer.write_table(
                    pa.Table.from_pylist(list(map(_agreed, table.to_pylist())), _WITH_AGREEMENT)
                )
        return 0

    left_out = 0

    def rows() -> Iterable[bytes]:
        nonlocal left_out
        for record in (record for table in tables for record in table.to_pylist()):
            if row := _row(record, format, documents):
                yield json.dumps(row, ensure_ascii=False).encode()
            else:
                left_out += 1

    if format == "paper":
        sink.write(b"[")
        sink.writelines((b",\n" if index else b"\n") + row for index, row in enumerate(rows()))
        sink.write(b"\n]\n")
    else:
        sink.writelines(row + b"\n" for row in rows())
    return left_out


def _agreed(record: TraceRecord) -> dict[str, Any]:
    trace = Trace.from_record(record)
    rounds = trace.rounds or [[]]
    return {
        **record,
        "agreement": agreement(trace, [turn for turns in rounds for turn in turns]),
        "first_agreement": agreement(trace, rounds[0]),
    }


def _whole(record: TraceRecord) -> ExportRow:
    lists = {"history": record["history"] or [], "labels": record["labels"] or []}
    return _agreed(record) | lists | {"extra": json.loads(record["extra"] or "{}")}


def _row(record: TraceRecord, format: ExportFormat, documents: Iterable[str]) -> ExportRow | None:
    if format == "jsonl":
        return _whole(record)
    trace = Trace.from_record(record)
    # A reply may rest on the agents' documents, so a model that learns it must be shown them.
    return _FOR_TRAINING[format](replace(trace, problem=with_documents(trace.problem, documents)))


def _chat(trace: Trace) -> ExportRow | None:
    if (reply := _worth_learning(trace)) is None:
        return None
    return {"id": trace.problem.id, "messages": [*trace.problem.messages, assistant(reply)]}


def _preference(trace: Trace) -> ExportRow | None:
    if (chosen := _worth_learning(trace)) is None or (rejected := losing_turn(trace)) is None:
        return None
    pair = {"chosen": [assistant(chosen)], "rejected": [assistant(rejected.text)]}
    return {"id": trace.problem.id, "prompt": trace.problem.messages, **pair}


def _worth_learning(trace: Trace) -> str | None:
    return None if trace.correct is False else winning_reply(trace)


def _tagged_chat(trace: Trace) -> ExportRow | None:
    if trace.answer is None:
        return None
    return {"id": trace.problem.id, "messages": [*defused(trace.problem.messages), assistant(render(trace))]}


def _as_in_the_paper(trace: Trace) -> ExportRow | None:
    if trace.answer is None:
        return None
    question = conversation(trace.problem) if trace.problem.history else trace.problem.text
    return {"question": question, "debate_trace": render(trace), "gold_answer": trace.problem.gold}


_FOR_TRAINING: dict[str, Callable[[Trace], ExportRow | None]] = {
    "chat": _chat,
    "preferences": _preference,
    "messages": _tagged_chat,
    "paper": _as_in_the_paper,
}
