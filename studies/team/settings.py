"""The recipe's `[scaling]` section."""

from typing import Annotated, Literal

from pydantic import Field

from ...agents.settings import Settings

SIZES = (1, 2, 3, 5, 7, 10, 15, 20, 25, 30)


class ScalingSettings(Settings):
    sizes: tuple[Annotated[int, Field(ge=1, le=100)], ...] = Field(default=SIZES, min_length=1)
    """The team sizes. Every member is a copy of `agent_1`."""
    rounds: int = Field(default=3, ge=1, le=100)
    """The most rounds. Every round is scored, and 1 draws the first round alone."""
    orders: tuple[Literal["reasoning_first", "answer_first"], ...] = ()
    """The prompt orders to try. The default is `debate.order`."""
    temperatures: tuple[Annotated[float, Field(ge=0, le=2)], ...] = ()
    """The temperatures to try. The default is that of `agent_1`."""
    controls: bool = True
    """With revision, also run it with no peers, and run one agent with each team's tokens."""
    judge: bool = False
    """Also have the judges pick among each team's first answers."""
