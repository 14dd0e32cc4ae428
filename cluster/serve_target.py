"""What `moot serve TARGET` serves."""

from collections.abc import Sequence

from ..runtime.folder import Folder, Stage
from ..runtime.model_settings import ModelSettings
from ..runtime.run import Run
from .recipe_files import load_recipe
from .serve_settings import ServeSettings


def resolve(target: str, overrides: Sequence[str]) -> tuple[ModelSettings, Folder | None, ServeSettings]:
    """A run's most trained model with its vectors, or a model folder or hub name with none."""
    run = Run(target)
    if not run.exists("run.json"):
        recipe = load_recipe(None, overrides)
        return recipe.model.embedded(run.url if run.exists("config.json") else target), None, recipe.serve
    # Only these sections: the others may name a user's modules, which serving does not need.
    stored = run.read_json("recipe.json") if run.exists("recipe.json") else {}
    recipe = load_recipe({name: stored[name] for name in ("model", "serve") if name in stored}, overrides)
    trained = _if_finished(run, "grpo") or run.finished("sft")
    return recipe.model.embedded(f"{trained}/model"), _if_finished(run, "vectors"), recipe.serve


def _if_finished(run: Run, name: str) -> Stage | None:
    stage = run.find(name)
    return stage if stage and stage.result else None
