"""What a stage command asks for: its recipe, from a file, a run and the flags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...agents.config import TaskSettings
from ...runtime.store.run import Run
from ..config import Recipe
from ..pipeline.table import STAGES
from ..recipe.loading import load_recipe, parse_recipe
from ..recipe.stored import StoredRecipe
from .options import TaskFlags


@dataclass(frozen=True)
class RunRequest:
    recipe: Recipe
    remembered: Recipe
    """The recipe for later commands, without the flags that are for this one only."""
    trusted: bool
    evaluate_on: TaskSettings | None


def resolve_request(
    source: str | None, out: str, start_from: str | None, flags: TaskFlags, stages: Sequence[str], trust: bool
) -> RunRequest:
    """With no `source`, the recipe is the run's own, or else that of the run which it starts from."""
    overrides, for_now, evaluate_on = flags.overrides(), {}, None
    stored = None if source else _stored_recipe(out, start_from, flags, stages, trust)
    if stages and flags.limit is not None and (key := STAGES[stages[0]].own_limit):
        del overrides["task.limit"]
        for_now[key] = flags.limit
    if stages == ("eval",) and flags.problems:
        # Any `--set task.…` describes these problems, and leaves what the run was trained on as it is.
        of_task = {key: value for key, value in overrides.items() if key.startswith("task.")}
        evaluate_on = parse_recipe(None, of_task).task
        if source or stored:
            overrides = {key: value for key, value in overrides.items() if key not in of_task}
    recipe = load_recipe(stored.usable(overrides) if stored else source, for_now | overrides)
    remembered = parse_recipe(stored.data if stored else source, overrides)
    return RunRequest(recipe, remembered, stored.trusted if stored else True, evaluate_on)


def _stored_recipe(
    out: str, start_from: str | None, flags: TaskFlags, stages: Sequence[str], trust: bool
) -> StoredRecipe | None:
    if stages not in ((), ("debate",)) or not (flags.problems or flags.model):
        return next(
            filter(None, (StoredRecipe.of(Run(url), trust) for url in (out, start_from) if url)), None
        )
    # Flags that name what to debate are a recipe of their own: a pilot's --limit must not outlive it.
    # Beside --from, one of them changes just that part of the earlier run's.
    if not start_from or (flags.problems and flags.model):
        return None
    if (stored := StoredRecipe.of(Run(start_from), trust)) and flags.problems:
        return replace(stored, data=stored.data | {"task": {}})
    return stored
