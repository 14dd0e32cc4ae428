"""What a machine lacks is told in one sentence that names the fix."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch

from moot.cluster.cli.app import main
from moot.runtime.shortages import shortage
from support.debates import MOOT, ROOT, moot
from support.models import save_tiny_model

FULL = Path("/dev/full")
needs_full_device = pytest.mark.skipif(not FULL.exists(), reason="No /dev/full.")


def test_too_few_gpus(ray_cluster, tmp_path, capsys):
    assert main(["debate", "--limit=1", "--set=model.tensor_parallel=64", f"--out={tmp_path}"]) == 2
    assert capsys.readouterr().err.splitlines()[-1].startswith("moot: The models need 64 GPUs and there are")


def test_a_model_larger_than_the_memory(ray_cluster, tmp_path, capsys):
    model, weights = save_tiny_model(tmp_path / "huge"), 10**13
    header = json.dumps(
        {"w": {"dtype": "F16", "shape": [weights], "data_offsets": [0, 2 * weights]}}
    ).encode()
    (tmp_path / "huge/model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    assert main(["debate", "--limit=1", f"--model={model}", f"--out={tmp_path}/a"]) == 2
    assert main(["grpo", "--set=grpo.start=base", f"--model={model}", f"--out={tmp_path}/b"]) == 2
    assert capsys.readouterr().err.count("moot: The model's weights need 40,000 GB of memory") == 2


def test_memory_that_runs_out_later():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**60, dtype=torch.uint8)
    assert str(shortage(raised.value)).startswith("There is too little memory: use a smaller model")
    assert shortage("index out of range") is None


def test_a_gated_model(tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(403)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        done = moot("ask", "What is 1+1?", "--model=a/b", env=os.environ | variables)
        hub.shutdown()
    assert (done.returncode, done.stderr) == (
        2,
        "moot: The model 'a/b' is gated: accept its licence on huggingface.co and set HF_TOKEN.\n",
    )


@needs_full_device
def test_a_full_disk():
    with FULL.open("wb", buffering=0) as full:
        command = [MOOT, "export", ROOT / "tests/stored/format-1"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (
        1,
        "moot: The disk is full: free some space, and the same command resumes.\n",
    )
