"""`ray job submit -- moot ...` on a real cluster of two nodes."""

import json
import subprocess

import pytest

from support.debates import moot, write_problems
from support.models import save_tiny_model
from support.nodes import Nodes
from support.server import Server, prompt_of, solve

pytestmark = pytest.mark.slow

RECIPE = """
student = "{student}"
[model]
name = "teacher"
url = "{url}"
[task]
shape = "#+#"
limit = 16
[debate]
examples = 0
sampling.max_tokens = 16
[train]
workers = 2
micro_batch_size = 8
[sft]
epochs = 60
batch_size = 8
learning_rate = 5e-3
tag_learning_rate = 2e-2
lora = {{ rank = 16, alpha = 32, dropout = 0 }}
ladder = {{ full = 0, first_round = 0, one_voice = 1, verdict = 0 }}
[grpo]
steps = 2
problems_per_step = 2
first_limit = 80
last_limit = 64
[vectors]
debates = 4
[eval]
limit = 8
trained.temperature = 0
"""


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with Nodes(tmp_path_factory.mktemp("home"), jobs=True) as nodes:
        yield nodes


def teach(body):
    return ("x. " if "Python" in prompt_of(body) else "So. ") + solve(body)


def test_every_stage_runs_as_a_job_with_its_own_runtime_env(nodes, tmp_path):
    # At the default scale, a frozen random output layer cannot make any token likely.
    student = save_tiny_model(tmp_path / "base", initializer_range=0.2, tie_word_embeddings=False)
    run, environment = tmp_path / "run", json.dumps({"env_vars": {"OPENAI_API_KEY": "the-jobs-key"}})
    with Server(teach) as server:
        (tmp_path / "job").mkdir()
        (tmp_path / "job/tiny.toml").write_text(RECIPE.format(student=student, url=server.url))
        command = ["run", "tiny.toml", "--out", run]
        job = nodes.submit(
            "moot", *command, options=["--runtime-env-json", environment, "--working-dir", tmp_path / "job"]
        )
        assert job.returncode == 0, job.stdout + job.stderr
        assert server.keys == {"the-jobs-key"}
        asked, again = len(server.requests), moot(*command, cwd=tmp_path / "job")
        variant = moot(
            "run", "--from", run, "--out", tmp_path / "variant", "--set", "stages=['sft','vectors']"
        )
        refused = moot("sft", "--out", run, "--set", "sft.epochs=1")
        assert len(server.requests) == asked

    rows = {row["method"]: row for row in json.loads((run / "eval/summary.json").read_text())}
    assert list(rows) == ["single", "debate", "sft", "internalized"]
    assert [rows["debate"][key] for key in ("n", "accuracy", "stderr", "prompt_tokens")] == [8, 1, 0, 30]
    assert rows["internalized"]["unanswered"] <= 0.25  # The model was random, and now states verdicts.
    assert sorted(file.stem for file in run.glob("vectors/*.safetensors")) == [
        "agent_1",
        "agent_2",
        "agent_3",
    ]
    card = (run / "grpo/model/README.md").read_text()
    assert "| internalized | 8 |" in card and '"last_limit": 64' in card
    assert again.returncode == 0
    assert again.stdout.endswith(f"serve {run}\n")
    assert all(line in job.stdout for line in again.stdout.splitlines()[:5])
    assert (variant.returncode, (tmp_path / "variant/sft").exists()) == (0, False)
    assert (refused.returncode, "sft.epochs was 60 and is now 1" in refused.stderr) == (2, True)


def test_a_job_is_refused_an_out_or_a_file_that_ray_would_lose(nodes, tmp_path):
    write_problems(tmp_path / "ignored.jsonl", 2)
    (tmp_path / ".gitignore").write_text("*.jsonl\n")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    script = f"moot debate --out runs/a; moot debate --problems ignored.jsonl --out {tmp_path}/b"
    job = nodes.submit("sh", "-c", script, options=["--working-dir", tmp_path])
    assert "temporary working folder, which Ray deletes: give --out a shared mount" in job.stdout
    assert ".gitignore" in job.stdout.rpartition("ignored.jsonl")[2]


def test_an_out_that_a_node_cannot_see_is_refused(nodes, tmp_path):
    # Each process has its own /proc/self, as each machine has its own disk.
    environment = nodes.environment | {"RAY_ADDRESS": nodes.address}
    refused = moot("debate", "--out", "/proc/self/cwd/run", cwd=tmp_path, env=environment)
    assert refused.returncode == 2
    assert "cannot see /proc/self/cwd/run: give --out a shared mount" in refused.stderr
    assert not (tmp_path / "run/debate").exists()
