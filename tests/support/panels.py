"""A mixed panel of scripted models, and a run folder of its debates, with no Ray."""

from moot.cluster.recipe.loading import load_recipe
from moot.runtime.store.run import Run
from moot.runtime.store.shards import Shards

from .debates import SUM, play_team

MODELS = {
    "agent_1": "Qwen/Qwen2.5-7B-Instruct",
    "agent_2": "meta-llama/Llama-3.1-8B",
    "agent_3": "acme/zorblax-2",
}


def mixed_team(recipe=None, changes=None, **debate):
    """Three models that each speak under their seat's name, and a `rewriter`."""
    return load_recipe(
        recipe,
        {
            **{f"agents.{seat}.model": model for seat, model in MODELS.items()},
            "debate": {"examples": 0, "rewriter": {"model": "rewriter"}, **debate},
            **(changes or {}),
        },
    ).team()


async def hold(team, script, problem=SUM, sample=0):
    """One debate and its prompts. Any model but the panel's is scripted under its own name."""
    seats = {model: seat for seat, model in MODELS.items()}
    return await play_team(team, script, problem, sample, lambda s: seats.get(s.model.name, s.model.name))


def save_run(path, traces, identity=None):
    run = Run(path)
    with run.writing():
        run.stage("debate").begin(identity or {})
        Shards(run.stage("debate")).add([trace.to_record() for trace in traces])
    return str(path)
