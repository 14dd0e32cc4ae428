"""`moot debate` on GSM8K questions and real weights, with vLLM in a Ray actor and behind a URL."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from moot.runtime.engines.model_files import local_model
from support.models import SMALL
from support.vllm_server import vllm_server

GSM8K = Path(__file__).resolve().parents[3] / "shared/data/gsm8k/test.jsonl"


@pytest.fixture
def problems(tmp_path):
    """GSM8K's test file, or two questions in its format where that is absent."""
    if GSM8K.exists():
        return GSM8K
    question = "A baker fills {} trays with 12 rolls each. How many rolls is that?"
    rows = [{"question": question.format(n), "answer": f"{n} * 12 rolls.\n#### {n * 12}"} for n in (3, 7)]
    (file := tmp_path / "test.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def moot(*arguments):
    command = [Path(sys.executable).with_name("moot"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_debates(problems, out, *flags):
    short = ["--limit", "2", "--set", "debate.sampling.max_tokens=32"]
    moot("debate", "--problems", problems, "--model", SMALL, *short, *flags, "--out", out)
    assert list(out.glob("debate/traces/*.parquet"))
    debates = [json.loads(line) for line in moot("export", out).splitlines()]
    questions = {json.loads(line)["question"] for line in problems.read_text().splitlines()}
    assert len({debate["question"] for debate in debates} & questions) == len(debates) == 2
    for debate in debates:
        assert len(debate["turns"]) in (3, 6)
        for turn in debate["turns"]:
            assert turn["text"].strip()
            assert 0 < turn["completion_tokens"] <= 32 < turn["prompt_tokens"]


def test_in_a_ray_actor(problems, tmp_path):
    check_debates(problems, tmp_path / "run", "--set", "model.engine=vllm")


def test_through_a_url(problems, tmp_path):
    with vllm_server(local_model(SMALL), SMALL, tmp_path / "log") as url:
        check_debates(problems, tmp_path / "run", "--url", url)
    assert '"POST /v1/chat/completions HTTP/1.1" 200' in (tmp_path / "log").read_text()
