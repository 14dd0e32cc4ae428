"""A run folder on a real S3 server: SeaweedFS, on loopback."""

import json
import os
import shutil
import subprocess
import time

import fsspec
import pytest

from moot.agents.errors import InputError
from moot.runtime.engines.model_files import local_model
from moot.runtime.store.exports import debates_of
from moot.runtime.store.run import Run
from support.debates import ROOT, moot
from support.nodes import free_port
from support.server import Server

WEED = shutil.which("weed", path=f"{ROOT}/.venv-tools/bin{os.pathsep}{os.environ['PATH']}")
pytestmark = pytest.mark.skipif(not WEED, reason="SeaweedFS is not installed")


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [
        WEED,
        "server",
        "-ip=127.0.0.1",
        f"-dir={folder}",
        "-s3",
        "-s3.port.iceberg=0",
        "-master.peers=none",
    ]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        for name, value in variables.items():
            patch.setenv(name, value)
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 120
            while "Start Seaweed S3 API" not in (folder / "log").read_text():
                assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.2)
            fsspec.filesystem("s3").mkdir("runs")
            yield "s3://runs"
        finally:
            server.kill()
            server.wait()


def test_debates_are_saved_resumed_and_exported(bucket):
    with Server() as server:
        command = ["debate", "--model=m", "--url", server.url, "--out", f"{bucket}/debates"]
        for limit in (5, 12):
            done = moot(*command, "--limit", limit)
            assert done.returncode == 0, done.stderr
        assert len(server.requests) == 36
        assert moot(*command, "--rounds=3").returncode == 2
    exported = [json.loads(line)["id"] for line in moot("export", f"{bucket}/debates").stdout.splitlines()]
    assert exported == [trace.problem.id for trace in debates_of(f"{bucket}/debates")]
    assert len(set(exported)) == 12


def test_there_is_one_writer(bucket):
    run = Run(f"{bucket}/lease")
    with run.writing(), pytest.raises(InputError, match="is writing to"), run.writing():
        pass
    assert [run.create("once", b"first"), run.create("once", b"second")] == [True, False]
    assert run.read("once") == b"first"


def test_a_model_goes_up_and_comes_down(bucket, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HOME", str(tmp_path))
    (Run(bucket) / "model").upload(tiny_model)
    assert sorted(os.listdir(local_model(f"{bucket}/model"))) == sorted(os.listdir(tiny_model))  # noqa: PTH208


def test_a_missing_bucket_is_one_sentence(bucket):
    done = moot("export", "s3://no-such-bucket/run")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
