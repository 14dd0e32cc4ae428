"""The recipe's sections for debates, agents and judges."""

from typing import Annotated

from pydantic import Field

from ..agents.rules import Rules
from ..agents.settings import OPERATIONAL, Settings
from .model_settings import ModelSettings, PoolSettings


class Sampling(Settings):
    temperature: float = Field(default=0.7, ge=0, le=2)
    """0 always takes the likeliest token."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    """Nucleus sampling."""
    max_tokens: int = Field(default=512, ge=1)
    """The longest reply."""
    stop: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """Strings that end a reply."""


class Example(Settings):
    question: str
    """The question of a worked example."""
    reply: str
    """Its reply, with the answer on the last line."""


class AgentSettings(Settings):
    persona: str | None = None
    """`chain_of_thought`, `self_critique`, `program_of_thought`, `plain`, or a name for your own `style`."""
    style: str | None = None
    """The instruction that makes this persona."""
    examples: tuple[Example, ...] | None = None
    """Worked examples, in place of the task's."""
    model: ModelSettings | None = None
    """Keys that differ from `[model]`."""
    sampling: Sampling | None = None
    """Keys that differ from `[debate.sampling]`."""


class JudgeSettings(Settings):
    rubric: str = "The reasoning is sound and the final answer is right."
    """What the judge looks for."""
    function: str | None = None
    """Your own judge in place of a model: `module:function`, taking a problem and a reply."""
    model: ModelSettings | None = None
    """Keys that differ from `[model]`."""
    sampling: Sampling | None = None
    """The default is temperature 0 and 256 tokens."""


class RewriterSettings(Settings):
    model: ModelSettings | None = None
    """Keys that differ from `[model]`. A model that is not on the panel is the most neutral."""
    sampling: Sampling | None = None
    """The default is temperature 0, and half as many tokens again as the longest turn may have."""


class DebateSettings(Rules):
    agents: int = Field(default=3, ge=1, le=1000)
    """How many agents. They are named `agent_1`, `agent_2` and so on."""
    examples: int = Field(default=2, ge=0, le=16)
    """Worked examples for each persona, where the task has them (`arithmetic` does)."""
    sampling: Sampling = Sampling()
    """How agents sample."""
    rewriter: RewriterSettings = RewriterSettings()
    """Who rewrites turns when `anonymity` is `rewritten`."""
    score: bool = False
    """Have the judges score each finished debate. Its `score` is the mean of their judgements."""
    samples: Annotated[int, OPERATIONAL] = Field(default=1, ge=1)
    """How many times to debate each problem."""
    max_tokens: Annotated[int | None, OPERATIONAL] = Field(default=None, ge=1)
    """Stop, resumably, before the stage has spent this many tokens in and out."""
    max_cost: Annotated[float | None, OPERATIONAL] = Field(default=None, gt=0)
    """The same for cost, at the models' prices."""
    persona_actors: Annotated[PoolSettings, OPERATIONAL] = PoolSettings(min=1, max=64)
    """Actors that play the personas, each for up to 256 debates at once."""
    judge_actors: Annotated[PoolSettings, OPERATIONAL] = PoolSettings(min=1, max=16)
    """Actors that score debates."""
