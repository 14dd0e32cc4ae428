"""Making a team from a recipe's sections."""

from collections.abc import Mapping, Sequence

from ...agents.config import TaskSettings
from ...agents.debate.personas import PAPER, STYLES, Persona
from ...agents.debate.protocols import PROTOCOLS
from ...agents.debate.verdicts import VERDICTS
from ...agents.errors import InputError, suggest
from ...agents.plugins import load_function
from ...agents.tasks.loading import worked_examples
from ..config import AgentSettings, DebateSettings, JudgeSettings, ModelSettings, Sampling
from .spec import AgentSpec, JudgeSpec, SpeakerSpec, TeamSpec


def _persona(seat: int, agent: AgentSettings, task: TaskSettings, examples: int) -> Persona:
    name = agent.persona or ("custom" if agent.style else PAPER[seat % len(PAPER)])
    if not agent.style and name not in STYLES:
        raise InputError(
            f"The persona '{name}' is not built in, so it needs a style. {suggest(name, STYLES)}"
        )
    if agent.examples is not None:
        worked = tuple((example.question, example.reply) for example in agent.examples)
    else:
        worked = worked_examples(task, name, examples) if name in STYLES else ()
    return Persona(name, agent.style or STYLES[name], worked)


def _rewriter(
    model: ModelSettings, debate: DebateSettings, seats: Sequence[SpeakerSpec]
) -> SpeakerSpec | None:
    if debate.anonymity != "rewritten":
        return None
    sampling = Sampling(temperature=0, max_tokens=max(seat.sampling.max_tokens for seat in seats) * 3 // 2)
    return SpeakerSpec(
        "rewriter", model.updated(debate.rewriter.model), sampling.updated(debate.rewriter.sampling)
    )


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
    if debate.protocol == "sides" and debate.agents < 2:
        raise InputError("The sides protocol needs debate.agents to be at least 2.")
    if debate.reveal and debate.anonymity in ("off", "named"):
        raise InputError("debate.reveal needs debate.anonymity to be hidden or rewritten.")
    if debate.protocol == "statements" and (len(judges) != 1 or debate.score):
        raise InputError(
            "The statements protocol needs exactly one judge, its fact checker, and no debate.score."
        )
    seats = []
    for seat, name in enumerate(names):
        agent = agents.get(name, AgentSettings())
        persona = _persona(seat, agent, task, debate.examples)
        seats.append(
            AgentSpec(name, model.updated(agent.model), debate.sampling.updated(agent.sampling), persona)
        )
    if not judges and (debate.score or debate.verdict == "judge"):
        judges = {"judge": JudgeSettings()}
    bench = [
        JudgeSpec(
            name,
            model.updated(judge.model),
            Sampling(temperature=0, max_tokens=256).updated(judge.sampling),
            judge.rubric,
            load_function(judge.function) if judge.function else None,
        )
        for name, judge in judges.items()
    ]
    protocol, verdict = load_function(debate.protocol, PROTOCOLS), load_function(debate.verdict, VERDICTS)
    return TeamSpec(
        tuple(seats), tuple(bench), debate, protocol, verdict, seed, _rewriter(model, debate, seats)
    )
