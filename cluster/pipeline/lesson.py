"""What one generation's student learns from, and where its stages go."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...agents.config import TaskSettings
from ...agents.debate.trace import Trace
from ...runtime.scheduler.job import GenerationJob
from ...runtime.store.fingerprint import Pending
from ...trainers.lineage import Lineage, Training, stage_path
from .context import RunContext, SourceModel


@dataclass(frozen=True)
class Lesson:
    context: RunContext
    task: TaskSettings
    generation: int = 1
    voters: int = 0
    """In the control, how many samples of one agent vote in place of each debate."""
    job: GenerationJob | None = None
    """What holds its debates, unless they are the run's own."""

    @classmethod
    def first(cls, context: RunContext) -> "Lesson":
        return cls(context, context.recipe.task)

    def path(self, name: str) -> str:
        return stage_path(name, self.generation, control=bool(self.voters))

    def lineage(self, before: Training | None = None) -> Lineage:
        return self.context.lineage(control=bool(self.voters), before=before and self.path(before))

    def student(self, training: Training) -> SourceModel:
        """The model that one of its stages starts from."""
        if training == "sft" and self.generation == 1:
            return self.context.model(None)
        return self.context.standing_model(self.lineage(before=training))

    def debates(self) -> Iterator[Trace]:
        return self.job.traces() if self.job else self.context.debates()

    @property
    def awaited(self) -> Pending | None:
        return self.job.awaited if self.job else self.context.awaited_debates
