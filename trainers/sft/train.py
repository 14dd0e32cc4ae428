"""Supervised fine-tuning on debates: the first half of internalization."""

from collections.abc import Container, Iterable
from typing import Any, Literal

from ...agents.debate.trace import Trace
from ...agents.debate.transcript import END
from ...agents.digest import digest
from ...runtime.store.folder import Folder
from ..config import SftSettings, TrainSettings
from ..distributed.curves import Row, first_and_last, read_curves
from ..distributed.launch import TrainingJob, require_even_split, run_job
from .examples import (
    choose_debates,
    debate_tags,
    final_examples,
    ladder_examples,
    split_validation,
    untagged_examples,
)

SftVariant = Literal["sft", "final_only", "untagged"]
_EXAMPLES = {"sft": ladder_examples, "final_only": final_examples, "untagged": untagged_examples}


def train_sft(
    traces: Iterable[Trace],
    model: str,
    settings: SftSettings,
    train: TrainSettings,
    stage: Folder,
    held_out: Container[int],
    seed: int,
    form: SftVariant = "sft",
) -> dict[str, Any]:
    """Teach `model` to write debates, save it to `stage / "model"`, and return a summary.

    Debates on a problem whose key is in `held_out` are left out. Call it inside a Ray session.
    The other forms are baselines: each debate's final reply alone, and the debates without their tags.
    """
    require_even_split(settings.batch_size, "sft.batch_size", train)
    debates, left_out = choose_debates(traces, settings, held_out)
    write = _EXAMPLES[form]
    training, kept_back = split_validation(debates, settings.validation, seed)
    examples, validation = write(training, settings, seed), write(kept_back, settings, seed)
    tags = debate_tags(debates) if form == "sft" else [END]
    job = TrainingJob(
        form, model, stage, train, settings.batch_size, seed, digest([digest(e) for e in examples])
    )
    summary = run_job(job, _loop, (settings, examples, tags, validation), _describe)
    left_out["too_long"] = summary.pop("too_long")
    curves = read_curves(stage)
    return {
        "debates": len(training),
        "validation_debates": len(kept_back),
        **summary,
        "left_out": dict(+left_out),
        "steps": len(curves),
        **first_and_last(curves, "loss"),
        "validation_loss": curves[-1].get("validation_loss"),
    }


def _loop(*arguments: Any) -> Row:
    from .loop import fit

    return fit(*arguments)


def _describe(row: Row) -> str:
    return f"loss {row['loss']:.3f}"
