"""The recipe's `[vectors]` section."""

from typing import Literal

from pydantic import Field

from ..agents.settings import Settings


class VectorSettings(Settings):
    debates: int = Field(default=500, ge=1)
    """The most debates to read."""
    layer: int | None = Field(default=None, ge=0)
    """The decoder layer, from 0. The default is the middle one."""
    pooling: Literal["mean", "last"] = "mean"
    """Whether a reply is read as the mean over its tokens, or at its last token."""
    tuning_steps: int = Field(default=32, ge=0)
    """Gradient steps that then make each vector bring out its agent. With 0, it is the plain difference."""
