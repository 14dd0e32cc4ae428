"""A student that cannot work is refused before any token is spent."""

import json
import shutil

import pytest

from support.commands import moot, without_ray_or_torch
from support.server import Server


def with_config(folder, **changes):
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | changes)
    )


FAULTS = {
    "is not a model folder": shutil.rmtree,
    "has no model.safetensors": lambda folder: (folder / "model.safetensors").unlink(),
    "does not continue text": lambda folder: with_config(folder, architectures=["BertForMaskedLM"]),
    "installed transformers lacks": lambda folder: with_config(folder, model_type="tomorrows"),
    "quantized with awq": lambda folder: with_config(folder, quantization_config={"quant_method": "awq"}),
}


@pytest.fixture
def student(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "student")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_student_that_cannot_work_is_refused_before_the_debates(student, tmp_path, capsys, fault):
    FAULTS[fault](student)
    with Server() as server:
        for flags in ([], ["--dry-run"]):
            assert moot("run quickstart", server, tmp_path / "run", *flags, student=student) == 2
            assert fault in " ".join(capsys.readouterr().err.split())
        assert not server.requests


def test_a_student_needs_no_chat_template_and_its_check_no_torch(student, tmp_path):
    (student / "chat_template.jinja").unlink()
    flags = ["--model", "m", "--url", "http://127.0.0.1:9/v1", f"--set=student={student}", "--dry-run"]
    assert f"trains {student}" in without_ray_or_torch("run", "quickstart", "--out", tmp_path / "run", *flags)


def test_more_workers_than_the_cluster_has_are_refused_before_the_debates(
    ray_cluster, student, tmp_path, capsys
):
    many = {"train__workers": 4096, "sft__batch_size": 4096, "grpo__problems_per_step": 4096}
    with Server() as server:
        assert moot("run quickstart", server, tmp_path / "run", student=student, **many) == 2
        assert not server.requests
    assert "train.workers is 4096" in capsys.readouterr().err
