"""A driver that reports GPUs which the machine lacks."""

import os


def pretend_gpus(monkeypatch, folder, count, gb=80):
    rows = "".join(f"echo '{index}, GPU-{index}, {gb * 1024}, 9.0'\n" for index in range(count))
    (program := folder / "nvidia-smi").write_text(f"#!/bin/sh\n{rows}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
