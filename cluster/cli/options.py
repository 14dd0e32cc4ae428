"""The flags that stand for recipe keys."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

if TYPE_CHECKING:
    from ..config import Recipe

Trust = Annotated[
    bool, Parameter(help="Let a stored recipe that you did not write run its code and send its API keys.")
]
_KEYS = {
    "problems": "task.source",
    "limit": "task.limit",
    "model": "model.name",
    "url": "model.url",
    "agents": "debate.agents",
    "rounds": "debate.rounds",
    "layout": "debate.layout",
}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Overrides:
    set: Annotated[tuple[str, ...], Parameter(show_default=False, allow_leading_hyphen=True)] = ()
    """Override any recipe key, as in `--set debate.rounds=3`. May be repeated."""

    def overrides(self) -> dict[str, Any]:
        from ..recipe.loading import parse_override

        flags = {key: getattr(self, flag, None) for flag, key in _KEYS.items()}
        given = {key: value for key, value in flags.items() if value is not None}
        return given | dict(map(parse_override, self.set))

    def apply(self, source: str | dict[str, Any] | None) -> "Recipe":
        from ..recipe.loading import load_recipe

        return load_recipe(source, self.overrides())


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ModelFlags(Overrides):
    model: str | None = None
    """A hub name, a model folder, or the name that the server at `--url` knows."""
    url: list[str] | None = None
    """An OpenAI-compatible base URL. The key comes from OPENAI_API_KEY. May be repeated."""
    agents: int | None = None
    """How many agents (default 3)."""
    rounds: int | None = None
    """The most rounds (default 2)."""
    layout: str | None = None
    """The prompt layout: `shared` (the default) or `classic`."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TaskFlags(ModelFlags):
    problems: str | None = None
    """A problem file, or a task's name."""
    limit: int | None = None
    """The most problems to take."""
