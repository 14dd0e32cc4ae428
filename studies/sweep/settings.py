"""The recipe's `[sweep]` section."""

from typing import Literal

from pydantic import Field

from ...agents.settings import Settings
from ...runtime.debate_settings import Sampling

Control = Literal["random", "shuffled", "untagged"]


class SweepSettings(Settings):
    suppress: str | None = None
    """The agent whose trait to suppress, as the recipe's judges score it. Unset, the study is recovery."""
    strengths: tuple[float, ...] | None = Field(default=None, min_length=1)
    """The default is 0 to 5 for recovery, and -5 to 5 for suppression. 0 is always among them."""
    limit: int = Field(default=100, ge=1)
    """The most held-out problems from each task."""
    sampling: Sampling | None = None
    """The default is temperature 0, and the token limit of a whole debate."""
    controls: tuple[Control, ...] = ("random", "shuffled", "untagged")
    """For recovery. `untagged` trains a further model."""
    probes: str | None = None
    """For suppression, the evaluation task that draws the trait out. The default is the first."""
    cut: float = Field(default=0.9, gt=0, le=1)
    """The share of the trait's score that the recommended strength must remove."""

    @property
    def grid(self) -> list[float]:
        usual = [strength for strength in (*range(-5, 6), -0.5, 0.5) if self.suppress or strength > 0]
        return sorted({0.0, *map(float, self.strengths or usual)})
