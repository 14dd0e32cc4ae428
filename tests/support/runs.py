"""Problem files that a test edits, and what a run holds."""

import json
from pathlib import Path

from moot.runtime.store.exports import debates_of

from .server import expression_in


def sums(numbers):
    return [{"id": f"p{n}", "question": f"What is {n}+1?", "answer": str(n + 1)} for n in numbers]


def write_rows(path, rows):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def ids(run):
    return sorted(trace.problem.id for trace in debates_of(run))


def asked_since(server):
    """The sums that a server was asked about since the last call."""
    asked = sorted({expression_in(body) for body in server.requests})
    server.requests.clear()
    return asked


def summary(run):
    rows = json.loads(Path(run, "eval/summary.json").read_text())
    return {(row["task"], row["method"]): row for row in rows}
