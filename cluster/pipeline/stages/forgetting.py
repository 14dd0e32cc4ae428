"""The forgetting stage: whether the trained model still chats as well as the base model."""

from collections.abc import Iterator

from rich.console import RenderableType

from ....runtime.scheduler.steps import GenerationStep, Step
from ....studies.evaluation.forgetting import ChatScores, chat_scores, describe_chat
from ....trainers.chat.checks import chat_checks
from ..chat_job import chat_job
from ..context import Stage


class ForgettingStage(Stage):
    def steps(self) -> Iterator[Step]:
        context, problems = self.context, [check.problem for check in chat_checks()]
        models = {"base": context.model(None), "internalized": context.standing_model(context.lineage())}
        self._jobs = [
            chat_job(context, each, problems, f"forgetting/{name}") for name, each in models.items()
        ]
        for job in self._jobs:
            yield GenerationStep(job.label, [job], "lasting failures")

    def result(self) -> list[ChatScores]:
        base, trained = (job.traces() for job in self._jobs)
        self.run.write_json("forgetting/summary.json", rows := chat_scores(base, trained))
        return rows

    @staticmethod
    def display(result: list[ChatScores]) -> list[RenderableType]:
        return ["\n".join(map(describe_chat, result))]
