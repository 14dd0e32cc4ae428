"""The vectors stage: gathering the texts that each vector is made from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ....agents.debate.personas import Persona
from ....agents.debate.trace import Trace
from ....agents.digest import digest
from ....agents.errors import InputError
from ....runtime.scheduler.debates import finish_debates
from ....runtime.scheduler.job import GenerationJob
from ....runtime.store.shards import Shards
from ....runtime.store.stage import StageFolder
from ....trainers.config import ContrastSettings
from ....trainers.vectors.contrasts import (
    Contrast,
    Contrasts,
    agent_contrasts,
    best_debates,
    pair_contrasts,
    prompt_contrasts,
)
from ....trainers.vectors.extraction import extract_vectors

if TYPE_CHECKING:
    from ..run import Pipeline


class Vectors:
    def __init__(self, pipeline: "Pipeline") -> None:
        self.pipeline, self.run, self.settings = pipeline, pipeline.run, pipeline.recipe.vectors

    def extract_all(self) -> dict[str, Any]:
        sft = self.run.finished("sft") if self.run.find("sft") else None
        groups = [{name: self._contrasts(name, each)} for name, each in self.settings.contrasts.items()]
        if self.settings.agents and (self.run.find("debate") or not groups):
            self.run.finished("sft")
            groups.insert(0, agent_contrasts(self.best_debates()))
        if not (names := [name for group in groups for name in group]) or len(set(names)) < len(names):
            raise InputError("vectors.contrasts needs an entry, and none may have an agent's name.")
        return self.extract("vectors", groups, sft).result or {}

    def extract(self, name: str, groups: Sequence[Contrasts], trained: StageFolder | None) -> StageFolder:
        """The stage `name`, with vectors from a trained model, or else from the model to be trained."""
        model, made_by = self.pipeline.model(trained)
        identity = {"vectors": self.settings.identity(), "model": made_by, "texts": digest(repr(groups))}
        self.pipeline.once(name, identity, partial(extract_vectors, groups, model, self.settings))
        return self.run.finished(name)

    def best_debates(self) -> list[Trace]:
        return best_debates(Shards(self.run.finished("debate")), self.settings.debates)

    def _contrasts(self, name: str, contrast: ContrastSettings) -> list[Contrast]:
        """A file's pairs, or the first agent's replies under each of two system prompts."""
        most, task = self.settings.debates, contrast.task or self.pipeline.recipe.task
        if contrast.source:
            return pair_contrasts(contrast.source, most)
        styles, team = {"positive": contrast.positive, "negative": contrast.negative}, self.pipeline.team
        personas = {side: Persona(side, style or "") for side, style in styles.items()}
        seats = [replace(team.agents[0], name=side, persona=persona) for side, persona in personas.items()]
        team = team.one_round(*seats, layout="classic", samples=1, score=False)
        problems = self.pipeline.splits.problems(
            task.model_copy(update={"limit": min(most, task.limit or most)})
        )
        stage = self.run.stage(f"contrasts/{name}")
        docket = GenerationJob(name, team, problems, stage, {"task": task.identity()})
        finish_debates(f"vectors ({name})", [docket], gaps=True)
        return prompt_contrasts(best_debates(Shards(stage), most), "positive", personas, team.settings)
