"""The README.md of a trained model: where it came from, how it was trained and how well it does."""

import json
from collections import Counter
from typing import Any

from ...runtime.store.run import Run
from ...studies.evaluation.methods import TRAINED
from ...trainers.lineage import Lineage, kind_of

_ABOUT = {
    "final_only": "the final replies of debates between language-model agents",
    "sft": "debates between language-model agents",
    "dpo": "by DPO on the replies that won and lost them",
    "grpo": "by GRPO under a tightening token limit",
}


def write_model_cards(run: Run) -> None:
    """For each model that this run trained itself, with the evaluation as it now stands."""
    lineage = Lineage.of(run)
    for path in ("final_only", *lineage.paths):
        if (stage := run.stage(path)).result and stage.exists("model/config.json"):
            card = _card(run, path, lineage).encode()
            if not stage.exists("model/README.md") or stage.read("model/README.md") != card:
                stage.write("model/README.md", card)


def _card(run: Run, path: str, lineage: Lineage) -> str:
    stage, records = run.stage(path), _lineage(run, path)
    base = stage.read_json("model/config.json")["moot_base_model"]
    methods = [path] if path in TRAINED else []
    if path == lineage.final and lineage.goes_past_sft:
        methods.append("internalized")
    results = "It has not been evaluated."
    if methods and run.exists("eval/summary.md"):
        named = " and ".join(f"`{method}`" for method in methods)
        results = f"This model is {named}.\n\n{run.read('eval/summary.md').decode().strip()}"
    return "\n\n".join(
        [
            f"---\nbase_model: {json.dumps(base)}\nlibrary_name: transformers\ntags: [moot, debate]\n---",
            f"# {methods[-1] if methods else path}",
            f"`{base}`, trained by Moot on {_about(list(records))}. Give it the conversation as chat "
            "messages. It is tuned to one task, and may have lost other skills. "
            "The base model's licence applies.",
            "## Results",
            results,
            "## Training",
            _json(stage.result),
            "## Recipe",
            _json(records) + "\n",
        ]
    )


def _about(paths: list[str]) -> str:
    """How a model was trained, from its stage and those behind it."""
    kinds = Counter(map(kind_of, paths))
    if not (kinds["sft"] or kinds["final_only"]):
        return "rewards alone, by GRPO"
    about = ", and then ".join(words for kind, words in _ABOUT.items() if kinds[kind])
    return f"{about}, over {kinds['sft']} generations" if kinds["sft"] > 1 else about


def _lineage(run: Run, name: str) -> dict[str, Any]:
    """The records of a stage and of those behind it, without the path of the user's problem file."""
    records: dict[str, Any] = {}

    def visit(path: str) -> None:
        if path not in records and (stage := run.find(path)):
            for source in stage.made_from:
                visit(source)
            records[path] = {key: value for key, value in stage.record.items() if key != "source"}

    visit(name)
    return records


def _json(value: object) -> str:
    return f"```json\n{json.dumps(value, indent=2)}\n```"
