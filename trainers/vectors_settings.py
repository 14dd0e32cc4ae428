"""The recipe's `[vectors]` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ..agents.settings import OPERATIONAL, Settings
from ..agents.tasks import TaskSettings
from ..runtime.steering import NAME


class ContrastSettings(Settings):
    source: str | None = None
    """A table of pairs, with the columns `question`, `positive` and `negative`."""
    positive: str | None = None
    """In place of pairs, the system prompt whose replies the vector points toward."""
    negative: str | None = None
    """The system prompt whose replies it points away from."""
    task: TaskSettings | None = None
    """The questions to ask under both prompts. The default is the recipe's task."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        prompted = (self.positive, self.negative, self.task)
        if any(prompted) if self.source else not all(prompted[:2]):
            raise ValueError("give either a source of pairs, or a positive and a negative system prompt")
        return self

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"source": self.source and "a file"}


class VectorSettings(Settings):
    agents: bool = True
    """Extract a vector for each agent, where the run has debates."""
    contrasts: dict[Annotated[str, Field(pattern=f"^{NAME.pattern}$")], ContrastSettings] = {}
    """Further vectors by name, as `[vectors.contrasts.terse]`."""
    debates: int = Field(default=500, ge=1)
    """The most debates, pairs or questions to read for a vector."""
    layer: int | None = Field(default=None, ge=0)
    """The decoder layer, from 0. The default is the one that best separates held-out texts."""
    pooling: Literal["mean", "last"] = "mean"
    """Whether a reply is read as the mean over its tokens, or at its last token."""
    tuning_steps: int = Field(default=32, ge=0)
    """Gradient steps that then make each vector bring out its agent. With 0, it is the plain difference."""
    tune_negative: bool = True
    """Also tune a strength of -1 to bring out the others' replies, as suppression needs."""
    workers: Annotated[int | None, OPERATIONAL] = Field(default=None, ge=1)
    """Loaded copies of the model. The default is one for each GPU, or each node, that there is work for."""
