"""The README.md of a trained model: where it came from, how it was trained and how well it does."""

import json

from ...runtime.store.run import Run
from ...runtime.store.stage import StageFolder
from ...studies.evaluation.methods import TRAINED

_ABOUT = {
    "final_only": "the final replies of debates between language-model agents",
    "sft": "debates between language-model agents",
    "internalized": "debates between language-model agents, and then by GRPO under a tightening token limit",
}


def write_model_cards(run: Run) -> None:
    """For each model that this run trained itself, with the evaluation as it now stands."""
    for method, name in TRAINED.items():
        if (stage := run.stage(name)).result and stage.exists("model/config.json"):
            card = _card(run, stage, method).encode()
            if not stage.exists("model/README.md") or stage.read("model/README.md") != card:
                stage.write("model/README.md", card)


def _card(run: Run, stage: StageFolder, method: str) -> str:
    base = stage.read_json("model/config.json")["moot_base_model"]
    results = run.read("eval/summary.md").decode() if run.exists("eval/summary.md") else None
    made_by = dict.fromkeys(["debate", *["sft"] * (method == "internalized"), TRAINED[method]])
    about = _ABOUT[method]
    if stage.read_json("stage.json").get("grpo", {}).get("start") == "base":
        made_by, about = ["grpo"], "rewards alone, by GRPO"
    recipe = {name: found.read_json("stage.json") for name in made_by if (found := run.find(name))}
    return "\n\n".join(
        [
            f"---\nbase_model: {json.dumps(base)}\nlibrary_name: transformers\ntags: [moot, debate]\n---",
            f"# {method}",
            f"`{base}`, trained by Moot on {about}. Give it the bare question as a chat message. "
            "It is tuned to one task, and may have lost other skills. The base model's licence applies.",
            "## Results",
            f"This model is `{method}`.\n\n{results.strip()}" if results else "It has not been evaluated.",
            "## Training",
            _json(stage.result),
            "## Recipe",
            _json(recipe) + "\n",
        ]
    )


def _json(value: object) -> str:
    return f"```json\n{json.dumps(value, indent=2)}\n```"
