"""What earns the `small` recipe's gain: its variants, trained on one set of debates. See docs/results.md."""

import re
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import cyclopts

from moot.cluster import load_recipe, run_recipe
from moot.runtime.store.run import Run
from moot.runtime.store.shards import Shards
from moot.studies import summarise
from moot.studies.evaluation.methods import TRAINED
from moot.studies.evaluation.tables import summary_markdown
from moot.studies.plots import save
from moot.studies.report.charts import accuracy_figure
from moot.trainers.distributed.curves import read_curves

HARDER = {"eval.tasks": [{"source": "arithmetic", "shape": "##+##*#-##", "limit": 100}]}
SFT, BOTH = ["debate", "sft", "eval"], ["debate", "sft", "grpo", "eval"]
# Each has at least the first one's minutes of training, and the recipe's own filter and learning rates.
ARMS: dict[str, tuple[str, dict[str, Any]]] = {
    "ladder and GRPO": ("internalized", {"stages": BOTH}),
    "SFT alone": ("sft", {"stages": SFT, "sft.examples_per_debate": 8}),
    "final replies only": ("final_only", {"stages": ["eval"], "sft.examples_per_debate": 6}),
    "GRPO with no debates": (
        "internalized",
        {"stages": ["grpo", "eval"], "grpo.start": "base", "grpo.steps": 12, "grpo.problems_per_step": 8}
        | {"grpo.first_limit": 160, "grpo.last_limit": 96},
    ),
    "the paper's recipe": (
        "internalized",
        {"stages": BOTH, "method": "paper", "sft.examples_per_debate": 1, "sft.batch_size": 2}
        | {"grpo.steps": 5, "grpo.problems_per_step": 4, "grpo.first_limit": 400, "grpo.last_limit": 100}
        | {"grpo.kl_weight": 0.02, "train.micro_batch_size": 4},
    ),
}
# The recipe's SFT stage, and that stage with other data.
FIRST_STAGES: dict[str, tuple[str, dict[str, Any]]] = {
    "SFT stage": ("sft", {"stages": SFT}),
    "SFT stage, wrong verdicts kept": (
        "sft",
        {"stages": SFT, "sft.keep": "majority", "sft.examples_per_debate": 2},
    ),
    "SFT stage, one agent's right replies": (
        "sft",
        {"stages": SFT, "debate.agents": 1, "debate.rounds": 1, "sft.examples_per_debate": 4},
    ),
}


def runs(out: Path, only: tuple[str, ...]) -> Iterator[tuple[str, Run, str]]:
    """Each row's name, run and method. Whatever is finished is not done again."""
    shared, baselines = out / "debates", ["single", "vote", "debate"]
    run_recipe(
        load_recipe("small", HARDER | {"stages": ["debate", "eval"], "eval.methods": baselines}), shared
    )
    yield from ((method, Run(shared), method) for method in baselines)
    for name, (method, settings) in (ARMS | FIRST_STAGES).items():
        if not only or name in only:
            folder = out / re.sub(r"\W+", "-", name.lower())
            recipe = load_recipe("small", HARDER | settings | {"eval.methods": [method]})
            run_recipe(recipe, folder, start_from=out / "ladder-and-grpo" if name == "SFT stage" else shared)
            yield name, Run(folder), method


def main(out: Path, chart: Path | None = None, only: tuple[str, ...] = ()) -> None:
    done, rows = list(runs(out, only)), []
    for task in ("arithmetic", "arithmetic_2"):
        rows += summarise(task, {name: Shards(run.stage(f"eval/{task}/{m}")) for name, run, m in done})
    print(summary_markdown(rows))
    for name, run, method in done:
        if method in TRAINED:
            stages = {TRAINED[method], *["sft"] * (method == "internalized")}
            steps = [[row["seconds"] for row in read_curves(s)] for s in map(run.find, stages) if s]
            minutes = sum(len(each) * median(each) for each in steps) / 60
            print(f"{name}: {minutes:.1f} minutes of training, at each stage's median step")
    if chart:
        shown = [row for row in rows if row["task"] == "arithmetic" and row["method"] not in FIRST_STAGES]
        save(accuracy_figure(shown), chart)


if __name__ == "__main__":
    cyclopts.run(main)
