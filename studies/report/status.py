"""Where a run stands, from its folder alone."""

from pathlib import Path
from typing import Any

from ...runtime.store.lease import holder
from ...runtime.store.run import Run
from ...runtime.store.shards import Shards
from ...runtime.store.stage import StageFolder

Row = dict[str, Any]
_ORDER = ("debate", "sft", "grpo", "final_only", "untagged", "vectors", "eval", "scaling", "sweep")


def run_status(folder: str | Path) -> Row:
    """`writer` is the process that holds the run, if any. `stages` is `stage_rows`."""
    run = Run(folder)
    writer = holder(run) if run.about else None
    return {"writer": writer, "stages": stage_rows(run)}


def stage_rows(run: Run) -> list[Row]:
    """Each stage that has begun, or that the recipe will come to. `state` is done, unfinished or waiting."""
    planned = run.read_json("recipe.json")["stages"] if run.exists("recipe.json") else ()
    rows = []
    for name in _ORDER:
        found = run.find(name)
        begun = {name: found} if found else run.arms(name)
        rows += [_row(label, stage, run) for label, stage in begun.items()]
        if not begun and name in planned:
            rows.append({"stage": name, "state": "waiting"})
    return rows


def _row(name: str, stage: StageFolder, run: Run) -> Row:
    result = stage.result
    row = {"stage": name, "state": "unfinished" if result is None else "done"}
    row |= {"borrowed": not stage.url.startswith(f"{run}/")} | (result or {})
    if result is None and stage.exists("planned.json"):
        row |= {"debates": Shards(stage).count(), "planned": stage.read_json("planned.json")["debates"]}
    if result is None and stage.exists("checkpoint.json"):
        row["checkpoint"] = stage.read_json("checkpoint.json")["step"]
    failures = stage.read_json("failures.json") if stage.exists("failures.json") else []
    row |= {"failed": len(failures), "errors": list(dict.fromkeys(f["error"] for f in failures))[:5]}
    if result is None and stage.exists("error.txt"):
        row["errors"] = stage.read("error.txt").decode().strip().splitlines()[-1:]
    return row


def progress_of(row: Row) -> str:
    """A row of `stage_rows` in a few words."""
    words = []
    if "debates" in row:
        words.append(
            f"{row['debates']:,}" + (f" of {row['planned']:,}" if "planned" in row else "") + " debates"
        )
    if "steps" in row:
        words.append(f"{row['steps']:,} steps")
    if "checkpoint" in row:
        words.append(f"saved at step {row['checkpoint']:,}")
    if row.get("failed"):
        words.append(f"{row['failed']:,} failed")
    if row.get("borrowed"):
        words.append("from an earlier run")
    return ", ".join(words)
