"""The README.md of a trained model: where it came from, how it was trained and how well it does."""

import json
from typing import Any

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
    about = _ABOUT[method] if stage.made_from else "rewards alone, by GRPO"
    return "\n\n".join(
        [
            f"---\nbase_model: {json.dumps(base)}\nlibrary_name: transformers\ntags: [moot, debate]\n---",
            f"# {method}",
            f"`{base}`, trained by Moot on {about}. Give it the conversation as chat messages. "
            "It is tuned to one task, and may have lost other skills. The base model's licence applies.",
            "## Results",
            f"This model is `{method}`.\n\n{results.strip()}" if results else "It has not been evaluated.",
            "## Training",
            _json(stage.result),
            "## Recipe",
            _json(_lineage(run, TRAINED[method])) + "\n",
        ]
    )


def _lineage(run: Run, name: str) -> dict[str, Any]:
    """The records of a stage and of those behind it, without the path of the user's problem file."""
    if not (stage := run.find(name)):
        return {}
    earlier = {key: record for source in stage.made_from for key, record in _lineage(run, source).items()}
    return earlier | {name: {key: value for key, value in stage.record.items() if key != "source"}}


def _json(value: object) -> str:
    return f"```json\n{json.dumps(value, indent=2)}\n```"
