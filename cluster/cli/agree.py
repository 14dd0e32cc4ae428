"""`moot agree`: a judge's agreement with a file of labels."""

import json

from .options import ModelFlags

_NO_FLAGS = ModelFlags()


def agree(labels: str, recipe: str | None = None, /, *, flags: ModelFlags = _NO_FLAGS) -> None:
    """Compare a recipe's judges with a file of labels.

    Args:
        labels: A table with the columns `question`, `reply` and `label` (yes or no).
        recipe: A TOML file or a shipped name, with at least one judge.
    """
    from ...studies.evaluation.judge_agreement import judge_agreement
    from ...studies.json_form import to_json

    print(json.dumps(to_json(judge_agreement(labels, flags.apply(recipe).team())), indent=2))
