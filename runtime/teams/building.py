"""Making a team from a recipe's sections."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...agents.config import Rules, TaskSettings
from ...agents.debate.personas import PAPER, PROGRAMMER, RUN_STYLE, STYLES, Persona
from ...agents.errors import InputError, suggest
from ...agents.plugins import FunctionRef
from ...agents.tasks.loading import worked_examples
from ...agents.tools.functions import with_signature
from ...agents.tools.programs import EXAMPLES, Program
from ...agents.tools.uses import PYTHON
from ..config import (
    AgentSettings,
    DebateSettings,
    JudgeSettings,
    ModelSettings,
    RewriterSettings,
    Sampling,
    Scheduling,
)
from .speakers import AgentSpec, JudgeSpec, SpeakerSpec
from .spec import JUDGE_SAMPLING, TeamSpec


def _style(name: str) -> str:
    if name not in STYLES:
        raise InputError(
            f"The persona '{name}' is not built in, so it needs a style. {suggest(name, STYLES)}"
        )
    return STYLES[name]


def _persona(seat: int, agent: AgentSettings, task: TaskSettings, debate: DebateSettings) -> Persona:
    usual = PROGRAMMER if PYTHON in agent.tools else PAPER[seat % len(PAPER)]
    name = agent.persona or ("custom" if agent.style else usual)
    own = tuple((example.question, example.reply) for example in agent.examples or ())
    sums = worked_examples(task, name, debate.examples) if agent.examples is None and name in STYLES else ()
    for_open = None
    if not (agent.persona or agent.style):
        open_name = debate.open_personas[seat % len(debate.open_personas)]
        for_open = Persona(open_name, _style(open_name), own)
    style = agent.style or _style(name)
    persona = Persona(name, style, own or sums, examples_are_sums=bool(sums), for_open=for_open)
    return _with_python(persona, agent, debate) if PYTHON in agent.tools else persona


def _with_python(persona: Persona, agent: AgentSettings, debate: DebateSettings) -> Persona:
    """The task's examples work each value out by hand, so they give way to ones that leave that to Python."""
    for_open = persona.for_open and replace(persona.for_open, runs_programs=True)
    persona = replace(persona, runs_programs=True, for_open=for_open)
    if agent.examples is None:
        worked = EXAMPLES[: debate.examples] if persona.name == PROGRAMMER else ()
        examples = tuple((asked, Program("", code).text) for asked, code in worked)
        persona = replace(persona, examples=examples, examples_are_sums=False)
    return replace(persona, style=agent.style or RUN_STYLE) if persona.name == PROGRAMMER else persona


def _rewriter(model: ModelSettings, settings: RewriterSettings, seats: Sequence[SpeakerSpec]) -> SpeakerSpec:
    sampling = Sampling().with_defaults(
        temperature=0, max_tokens=max(seat.sampling.max_tokens for seat in seats) * 3 // 2
    )
    return SpeakerSpec("rewriter", model.updated(settings.model), sampling.updated(settings.sampling))


def make_team(
    model: ModelSettings,
    debate: DebateSettings,
    task: TaskSettings,
    agents: Mapping[str, AgentSettings],
    judges: Mapping[str, JudgeSettings],
    seed: int = 0,
) -> TeamSpec:
    names = [f"agent_{seat}" for seat in range(1, debate.agents + 1)]
    if stranger := next((name for name in agents if name not in names), None):
        raise InputError(f"agents.{stranger} has no seat: debate.agents gives agent_1 to {names[-1]}.")
    seats = []
    for seat, name in enumerate(names):
        agent = agents.get(name, AgentSettings())
        persona = _persona(seat, agent, task, debate)
        sampling = debate.sampling.updated(agent.sampling)
        tools = tuple(with_signature(tool) if isinstance(tool, FunctionRef) else tool for tool in agent.tools)
        seats.append(AgentSpec(name, model.updated(agent.model), sampling, persona, tools=tools))
    if not judges and (debate.score or debate.verdict == "judge"):
        judges = {"judge": JudgeSettings()}
    judge_seats = [
        JudgeSpec(
            name,
            model.updated(judge.model),
            JUDGE_SAMPLING.updated(judge.sampling),
            judge.rubric,
            judge.function,
        )
        for name, judge in judges.items()
    ]
    rules = Rules(**{name: getattr(debate, name) for name in Rules.model_fields})
    scheduling = Scheduling(**{name: getattr(debate, name) for name in Scheduling.model_fields})
    rewriter = _rewriter(model, debate.rewriter, seats)
    documents = {name: agent.document for name, agent in agents.items() if agent.document}
    speakers = tuple(seats), tuple(judge_seats), rewriter
    return TeamSpec(*speakers, rules, scheduling, seed, debate.score, documents)
