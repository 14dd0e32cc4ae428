"""Columns of a problem that only one agent is shown."""

import json
from collections.abc import Iterable
from dataclasses import replace

from ..problem import Problem


def document(problem: Problem, column: str) -> str:
    """The paragraph that gives an agent its document, or nothing if that cell is empty."""
    value = next(
        (value for name, value in problem.extra.items() if name.casefold() == column.casefold()), None
    )
    if value is None or value == "":
        return ""
    return f"Document:\n{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"


def with_documents(problem: Problem, columns: Iterable[str]) -> Problem:
    """The problem for a trained model, which stands for all the agents and so needs all that they knew."""
    documents = [text for column in dict.fromkeys(columns) if (text := document(problem, column))]
    return replace(problem, question="\n\n".join([*documents, problem.question])) if documents else problem
