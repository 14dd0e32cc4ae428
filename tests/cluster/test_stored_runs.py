"""Runs that the released version made, with every stage, and stopped in the middle of SFT."""

import json
import os
import tarfile

import pytest

from moot.cluster.config import Recipe
from moot.cluster.recipe.loading import load_recipe
from moot.runtime.store.exports import debates_of
from moot.runtime.store.run import Run
from moot.trainers.distributed.curves import read_curves
from support.debates import ROOT, moot
from support.server import Server


@pytest.fixture
def stored(tmp_path):
    """Runs a command in a folder that holds the runs, their problems, and a hub cache with their student."""
    with tarfile.open(ROOT / "tests/stored/format-1-training.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    variables = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    with Server() as server:

        def command(*arguments, code=0):
            done = moot(*arguments, "--url", server.url, cwd=tmp_path, env=variables)
            assert done.returncode == code, done.stderr
            assert server.requests == []
            return done

        yield command


def contents(run):
    kept = (file for file in run.rglob("*") if file.is_file() and file.parent.name != "lease")
    return {str(file.relative_to(run)): file.read_bytes() for file in kept if file.parent != run}


def test_a_run_with_every_stage_goes_on_with_nothing_asked_or_trained(stored, tmp_path):
    before = contents(tmp_path / "every-stage")
    assert "starting" not in stored("run", "--out", "every-stage").stderr
    after = contents(tmp_path / "every-stage")
    assert after.keys() == before.keys()
    # A model card is written anew from the stored records, in today's words.
    changed = [name for name in before if after[name] != before[name] and not name.endswith("README.md")]
    assert set(changed) <= {"sweep/recovery.json", "sweep/recovery.svg"}  # Processors round differently.


def test_a_new_run_borrows_all_of_it_and_keeps_its_split(stored, tmp_path):
    assert "starting" not in stored("run", "--from", "every-stage", "--out", "new").stderr
    old, new = Run(tmp_path / "every-stage"), Run(tmp_path / "new")
    assert new.read_json("eval/summary.json") == old.read_json("eval/summary.json")
    assert [new.find(name) for name in ("debate", "grpo", "vectors")] == [
        old.stage(name) for name in ("debate", "grpo", "vectors")
    ]
    assert (new.about["format"], new.read_json("recipe.json")["twins"]) == (2, "text")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("sft.epochs=2", "sft.epochs was 1"),
        ("grpo.steps=2", "grpo.steps"),
        ("vectors.pooling=last", "pooling"),
    ],
)
def test_its_stages_still_refuse_other_settings(stored, change, named):
    assert named in stored("run", "--out", "every-stage", "--set", change, code=2).stderr


def test_its_stages_notice_other_data(stored, tmp_path):
    problems = tmp_path / "problems.jsonl"
    question = next(iter(debates_of(tmp_path / "every-stage"))).problem.question
    problems.write_text(
        "".join(line for line in problems.read_text().splitlines(True) if question not in line)
    )
    assert "the debates to learn from changed" in stored("run", "--out", "every-stage", code=2).stderr


def test_a_run_stopped_in_sft_goes_on_from_its_checkpoint(stored, tmp_path):
    stage = Run(tmp_path / "stopped-in-sft").stage("sft")
    saved = read_curves(stage)[: stage.read_json("checkpoint.json")["step"]]
    stored("run", "--out", "stopped-in-sft")
    assert 0 < len(saved) < stage.result["steps"] == 36
    assert read_curves(stage)[: len(saved)] == saved  # A step that was trained again would take another time.


def leaves(value, key=""):
    if not isinstance(value, dict):
        return {key: value}
    return {path: leaf for name in value for path, leaf in leaves(value[name], f"{key}.{name}").items()}


def test_runs_of_format_1_keep_every_default_that_they_were_made_with(stored, tmp_path):
    """A default that changes needs an `EarlierDefault`."""
    sections = {"agents": {"agent_1": {}}, "judges": {"judge": {}}}
    today = Recipe.model_validate(sections | {"vectors": {"contrasts": {"pairs": {"source": "pairs.csv"}}}})
    then = leaves(json.loads((tmp_path / "defaults.json").read_text()))
    del then[".model.api_key_env"]  # Where a key may go is not a run's to keep.
    del then[".model.prompt_price"], then[".model.completion_price"]  # No price was written as 0.
    now = leaves(today.as_of(1).model_dump(mode="json"))  # A stored recipe leaves out what is planned.
    assert {key: now.get(key) for key in then} == then
    assert (today.as_of(1).twins, today.as_of(2).twins) == ("text", "normalized")
    assert load_recipe({"twins": "normalized"}).as_of(1).twins == "normalized"
