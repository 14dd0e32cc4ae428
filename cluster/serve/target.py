"""What `moot serve TARGET` serves."""

from collections.abc import Sequence
from typing import Any

from ...agents.errors import InputError
from ...runtime.config import ModelSettings
from ...runtime.progress import console
from ...runtime.store.folder import Folder
from ...runtime.store.run import Run
from ...runtime.store.stage import StageFolder
from ...runtime.teams.spec import TeamSpec
from ..config import ServeSettings
from ..recipe.loading import load_recipe, parse_override, parse_recipe
from ..recipe.stored import StoredRecipe


def resolve(
    target: str, overrides: Sequence[str], trust: bool = False
) -> tuple[ModelSettings, Folder | None, ServeSettings, TeamSpec | None]:
    """A run's most trained model with its vectors and its team, or a plain model with the default team."""
    run = Run(target)
    if not run.exists("run.json"):
        recipe = load_recipe({"debate": {"examples": 0}}, overrides)
        model = recipe.model.embedded(run.url if run.exists("config.json") else target)
        return model, None, recipe.serve, recipe.varied(model=model).team()
    found = StoredRecipe.of(run, trust)
    stored = found.usable([parse_override(each)[0] for each in overrides]) if found else {}
    # Only these sections: the others may name a user's modules, which the trained model does not need.
    recipe = load_recipe({name: stored[name] for name in ("model", "serve") if name in stored}, overrides)
    vectors = _if_finished(run, "vectors")
    if vectors and not run.find("sft"):
        name = stored.get("student") or recipe.model.name
    else:
        name = f"{_if_finished(run, 'grpo') or run.finished('sft')}/model"
    settings = recipe.serve.varied(state=recipe.serve.state or f"{run}/serve")
    team = _team(stored, overrides) if settings.debate and stored else None
    return recipe.model.embedded(name), vectors, settings, team


def _team(stored: dict[str, Any], overrides: Sequence[str]) -> TeamSpec | None:
    try:
        team = parse_recipe(stored, overrides).team()
        team.load_functions()
        return team
    except InputError as error:
        console.print(f"The explicit debate is not served. {error}")
        return None


def _if_finished(run: Run, name: str) -> StageFolder | None:
    stage = run.find(name)
    return stage if stage and stage.result else None
