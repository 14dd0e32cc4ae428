"""The recipe's `[eval]` section."""

from typing import Literal

from pydantic import Field

from ..agents.settings import Settings
from ..agents.tasks import TaskSettings
from ..runtime.debate_settings import Sampling
from ..runtime.model_settings import ModelSettings

Method = Literal[
    "single", "vote", "debate", "final_only", "sft", "internalized", "single_budget", "no_peers", "adaptive"
]


class EvalSettings(Settings):
    methods: tuple[Method, ...] | None = Field(default=None, min_length=1)
    """What to compare. The default is `single`, `debate` and each trained model that the run has."""
    tasks: tuple[TaskSettings, ...] = ()
    """Further tasks, evaluated after the held-out problems of `[task]`."""
    limit: int = Field(default=200, ge=1)
    """The most problems from `[task]`, and from each further task that sets no limit of its own."""
    samples: int = Field(default=1, ge=1)
    """How many times each method tries each problem."""
    trained: Sampling | None = None
    """How trained models sample: keys that differ from `[debate.sampling]`. Their default token limit is
    that of a whole debate."""
    models: dict[Literal["final_only", "sft", "internalized"], ModelSettings] = {}
    """A model or URL for a trained method, in place of the one that this run trains."""
