"""The SFT stage, and the baselines that are trained in the same way."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from ....agents.debate.trace import Trace
from ....agents.digest import digest_of_set
from ....agents.wording import counted
from ....runtime.scheduler.steps import ComputeStep, Step
from ....runtime.store.fingerprint import CONTENT, Input
from ....runtime.store.format_1 import digest_of_each, written_as
from ....runtime.store.stage import StageFolder
from ....trainers.distributed.launch import require_even_split
from ....trainers.sft.examples import Example, as_taught, split_validation, usable_debates
from ....trainers.sft.train import EXAMPLES, SftSummary, SftVariant, train_sft
from ..context import RunContext, Stage


class SftStage(Stage):
    def steps(self) -> Iterator[Step]:
        yield sft_step(self.context, "sft")

    def result(self) -> SftSummary:
        return self.run.finished("sft").result


def sft_step(context: RunContext, variant: SftVariant) -> ComputeStep:
    recipe, settings, student = context.recipe, context.recipe.sft, context.model(None)
    require_even_split(settings.batch_size, "sft.batch_size", recipe.train)
    context.finished("debate")
    held_out, documents = context.splits.held_out_from(variant), list(context.team.documents.values())

    def usable() -> Iterator[Trace]:
        return usable_debates(context.debates(), settings, held_out, Counter())

    def content_in_format_1() -> int:
        training, _ = split_validation(list(usable()), settings.validation, recipe.seed, "text")
        return _examples_in_format_1(training, lambda some: EXAMPLES[variant](some, settings, recipe.seed))

    def train(stage: StageFolder) -> SftSummary:
        traces = list(context.debates())
        context.splits.note_trained_on(stage, (t.problem for t in traces if t.problem not in held_out))
        return train_sft(
            traces, student.path, settings, recipe.train, stage, held_out, recipe.seed, variant, documents
        )

    section = settings.section().plus({}, unused=["ladder", "last_sums"] if variant == "final_only" else [])
    debates = context.awaited_debates or digest_of_set(
        as_taught(trace, settings, documents).content for trace in usable()
    )
    fingerprint = student.fingerprint(
        "student",
        recipe.section_of("twins", "seed").plus({"sft": section}),
        {CONTENT: Input("the debates to learn from", debates)},
        ["debate"],
        content_in_format_1,
    )
    description = f"trains {student.path} on the debates for {counted(settings.epochs, 'epoch')}"
    return ComputeStep(context.run, variant, fingerprint, train, description)


def _examples_in_format_1(debates: list[Trace], examples_of: Callable[[list[Trace]], list[Example]]) -> int:
    """Their digest. Format 1 framed an open verdict as it did any other, and wrote out empty turns."""
    problems, filler = {trace.problem.id: trace.problem for trace in debates}, "\ue000"

    def as_then(trace: Trace) -> Trace:
        turns = tuple(turn if turn.text.strip() else replace(turn, text=filler) for turn in trace.turns)
        return replace(trace, problem=replace(trace.problem, kind="text"), turns=turns)

    return digest_of_each(
        [
            written_as(
                "Example",
                e,
                problem=written_as("Problem", problems[e.problem.id]),
                text=e.text.replace(filler, ""),
            )
            for e in examples_of(list(map(as_then, debates)))
        ]
    )
