"""Supervised fine-tuning on debates: the first half of internalization."""

from collections.abc import Container, Iterable
from typing import Any

from ..agents.problem import digest
from ..agents.trace import Trace
from ..agents.trace_text import END
from ..runtime.folder import Folder
from .curves import Row, first_and_last, read_curves
from .examples import choose_debates, debate_tags, final_examples, ladder_examples, split_validation
from .job import Job, require_even_split, run_job
from .settings import SftSettings, TrainSettings


def train_sft(
    traces: Iterable[Trace],
    model: str,
    settings: SftSettings,
    train: TrainSettings,
    stage: Folder,
    held_out: Container[int],
    seed: int,
    final_only: bool = False,
) -> dict[str, Any]:
    """Teach `model` to write debates, save it to `stage / "model"`, and return a summary.

    Debates on a problem whose key is in `held_out` are left out. Call it inside a Ray session.
    With `final_only` the model learns each debate's final reply alone, which is a baseline.
    """
    require_even_split(settings.batch_size, "sft.batch_size", train)
    debates, left_out = choose_debates(traces, settings, held_out)
    write = final_examples if final_only else ladder_examples
    training, kept_back = split_validation(debates, settings.validation, seed)
    examples, validation = write(training, settings, seed), write(kept_back, settings, seed)
    name, tags = ("final_only", [END]) if final_only else ("sft", debate_tags(debates))
    job = Job(name, model, stage, train, settings.batch_size, seed, digest([digest(e) for e in examples]))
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
    from .sft_loop import fit

    return fit(*arguments)


def _describe(row: Row) -> str:
    return f"loss {row['loss']:.3f}"
