"""Reading the stages of format 1, which named no inputs and hashed Python's text for its objects."""

from collections.abc import Mapping
from typing import Any

from ...agents.digest import digest
from .folder import Folder

_FIELDS = {
    "Problem": ("id", "question", "gold", "kind", "options", "category"),
    "Example": ("problem", "rung", "text"),
    "Text": ("messages", "reply", "lead"),
    "Contrast": ("toward", "away", "plain"),
    "Split": ("labels", "test"),
}


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def written_as(kind: str, value: object, **fields: object) -> str:
    """What format 1 hashed for an object. `fields` are those that hold such objects themselves."""
    shown = (f"{name}={fields.get(name, getattr(value, name))!r}" for name in _FIELDS[kind])
    return _Verbatim(f"{kind}({', '.join(shown)})")


def digest_of_each(objects: list[str]) -> int:
    return digest([digest(each) for each in objects])


def content_digest(stage: Folder, record: Mapping[str, Any]) -> int | None:
    """The digest of what a stage consumed. Training kept it in the checkpoint."""
    if stage.exists("checkpoint.json"):
        return stage.read_json("checkpoint.json").get("data")
    return record.get("texts")


def made_from(record: Mapping[str, Any]) -> list[str]:
    """The stages whose results a stage consumed."""
    if "debates" in record:
        return ["debate"]
    if "steering" in record:
        return ["sft", "vectors"]
    if "vectors" in record:
        return ["debate", "sft"] if isinstance(record["model"], dict) else []
    summaries = (name for name in ("sft", "grpo", "final_only") if isinstance(record.get(name), dict))
    return [name for name in summaries if "seconds" in record[name]]
