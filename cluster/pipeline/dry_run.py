"""`--dry-run`: what a command would do and spend, with no model, no Ray and nothing written."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import fmean
from uuid import uuid4

from ...agents.config import TaskSettings
from ...agents.debate.chat import Message, Reply
from ...agents.debate.trace import Trace
from ...agents.problem import Problem
from ...runtime.blocking import wait_for
from ...runtime.engines.interface import OnText, Request
from ...runtime.store.run import FORMAT, Run
from ...runtime.store.shards import Shards
from ...runtime.store.stage import StageFolder
from ...runtime.teams.spec import TeamSpec
from ...studies.evaluation.comparison import in_debate, methods_of, team_of
from ...studies.evaluation.methods import TRAINED
from ..config import STAGES, Recipe, StageName
from .run import Pipeline

_LETTERS_A_TOKEN = 4
_REHEARSALS = 20
_PILOT = 2000
_NOT_COUNTED = {
    "sft": "trains {student} on the debates for {recipe.sft.epochs} epochs",
    "grpo": "trains for {recipe.grpo.steps} steps of {recipe.grpo.problems_per_step} problems",
    "vectors": "reads up to {recipe.vectors.debates} debates",
    "scaling": "tries teams of up to {largest} agents",
    "sweep": "steers at each strength",
}


@dataclass
class _Ruler:
    """Stands where an engine would, and measures the prompts as if every reply ran to its limit."""

    prompts: list[Sequence[Message]] = field(default_factory=list)

    async def generate(self, request: Request, on_text: OnText | None = None) -> Reply:
        self.prompts.append(request.messages)
        letters = sum(len(message["content"]) for message in request.messages)
        # No two answers agree, so no debate ends early.
        blank = f"The answer is {len(self.prompts)}.".rjust(request.max_tokens * _LETTERS_A_TOKEN, ".")
        return Reply(blank, "stop", letters // _LETTERS_A_TOKEN, request.max_tokens)

    async def close(self) -> None:
        pass


def plan(
    recipe: Recipe,
    out: str,
    stages: Sequence[StageName] = (),
    start_from: str | None = None,
    evaluate_on: TaskSettings | None = None,
) -> Iterator[str]:
    """The plan, a line at a time. Every problem is read, so a fault in the files shows here too."""
    earlier = Run(out) if Run(out).exists("run.json") else Run(start_from) if start_from else None
    scratch = Run(f"memory://{uuid4().hex}")
    scratch.write_json("run.json", {"format": FORMAT, "from": earlier and earlier.about and earlier.url})
    pipeline = Pipeline(recipe, scratch, stages or recipe.stages, not stages, evaluate_on)
    team, ruler = pipeline.team, _Ruler()
    models = ", ".join(dict.fromkeys(seat.model.name for seat in team.speakers))
    yield f"Team: {len(team.agents)} agents for up to {team.settings.rounds} rounds, on {models}"
    pilots = list(_pilots(scratch))
    for name in (name for name in STAGES if name in pipeline.stages):
        if name == "debate":
            yield f"debate: {_estimate(team, pipeline.splits.problems(recipe.task)(), pilots, ruler)}"
        elif name == "eval":
            for label, method_team, problems in _examinations(pipeline):
                cost = method_team and _estimate(method_team, problems, pilots, ruler)
                yield f"{label}: {cost or 'taken from the first round of the debates, at no cost'}"
        else:
            student, largest = recipe.base_model, max(recipe.scaling.sizes)
            work = _NOT_COUNTED[name].format(recipe=recipe, student=student, largest=largest)
            yield f"{name}: {work} (its tokens are not estimated)"
    if ruler.prompts:
        yield "\nThe first prompt:"
        yield from (f"[{message['role']}] {message['content']}" for message in ruler.prompts[0])


def _examinations(pipeline: Pipeline) -> Iterator[tuple[str, TeamSpec | None, Sequence[Problem]]]:
    settings = pipeline.recipe.eval
    to_be_trained = [method for method, stage in TRAINED.items() if stage in pipeline.stages]
    methods = dict.fromkeys(
        [*methods_of(pipeline.run, settings), *(() if settings.methods else to_be_trained)]
    )
    for exam in pipeline.splits.exams():
        team = pipeline.splits.exam_team(exam)
        for method in methods:
            free = "debate" in methods and in_debate(method, team)
            own = None if free else team_of(method, team, settings, folder=method)
            yield f"eval of {method} on {exam.name}", own, exam.problems


def _pilots(scratch: Run) -> Iterator[StageFolder]:
    """The debates that the run, or the one that it starts from, already holds."""
    if stage := scratch.find("debate"):
        yield stage
    if earlier := scratch.parent:
        yield from earlier.arms("eval").values()


def _estimate(
    team: TeamSpec, problems: Iterable[Problem], pilots: Sequence[StageFolder], ruler: _Ruler
) -> str:
    problems = iter(problems)
    first = list(islice(problems, _REHEARSALS))
    count = (len(first) + sum(1 for _ in problems)) * team.settings.samples
    traces, basis = wait_for(_rehearse(team, first, ruler)), "if every reply runs to its limit"
    for stage in pilots:
        same_team = not stage.changes(stage.read_json("stage.json") | team.identity())
        if same_team and (held := list(islice(Shards(stage), _PILOT))):
            traces, basis = held, f"going by the {len(held):,} in {stage}"
            break
    if not traces:
        return "no problems"
    prompt = count * fmean(trace.prompt_tokens for trace in traces)
    completion = count * fmean(trace.completion_tokens for trace in traces)
    cost = count * fmean(sum(map(team.cost, trace.to_record()["turns"])) for trace in traces)
    priced = f", costing {cost:,.2f}" if cost else ""
    return f"{count:,} debates, about {prompt:,.0f} tokens in and {completion:,.0f} out{priced}, {basis}"


async def _rehearse(team: TeamSpec, problems: Sequence[Problem], ruler: _Ruler) -> list[Trace]:
    # A judge that is the user's own function might spend something.
    judges = tuple(replace(j, scorer=j.scorer and (lambda *_: None)) for j in team.judges)
    team, engines = replace(team, judges=judges), {seat.model.key: ruler for seat in team.speakers}
    traces = [await team.play(problem, engines) for problem in problems]
    return [await team.score(trace, engines) for trace in traces] if team.settings.score else traces
