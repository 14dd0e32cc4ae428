"""The flags that stand for recipe keys."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

if TYPE_CHECKING:
    from ...agents.config import TaskSettings
    from ..config import Recipe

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

    def apply(self, source: str | dict[str, Any] | None) -> "Recipe":
        from ..recipe.loading import load_recipe, parse_override

        flags = {key: getattr(self, flag, None) for flag, key in _KEYS.items()}
        given = {key: value for key, value in flags.items() if value is not None}
        return load_recipe(source, given | dict(map(parse_override, self.set)))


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

    def apply_to_eval(self, source: str | dict[str, Any] | None) -> "tuple[Recipe, TaskSettings | None]":
        """The recipe, and the task to evaluate. These flags leave what a run was trained on as it is."""
        limit = () if self.limit is None else (f"eval.limit={self.limit}",)
        flags = replace(self, limit=None, set=(*limit, *self.set))
        if self.problems is None:
            return flags.apply(source), None
        # Any `--set task.…` describes the problems that are named here.
        own = tuple(setting for setting in flags.set if setting.lstrip().startswith("task."))
        task = TaskFlags(problems=self.problems, set=own).apply(None).task
        if source is not None:
            flags = replace(flags, problems=None, set=tuple(s for s in flags.set if s not in own))
        return flags.apply(source), task
