"""A real llama.cpp server."""

import os
import shutil

import pytest

from support.debates import ROOT
from support.nodes import free_port
from support.provider_checks import ON_REAL_SERVERS, Served
from support.thinker import CONTEXT, save_gguf, save_thinker
from support.vllm_endpoint import background

PROGRAM = shutil.which("llama-server", path=f"{ROOT / '.venv-tools/bin'}{os.pathsep}{os.environ['PATH']}")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PROGRAM, reason="llama-server is not installed")]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("llama"), free_port()
    model = save_gguf(save_thinker(folder), folder / "thinker.gguf")
    flags = f"--host 127.0.0.1 --port {port} --ctx-size {CONTEXT} --parallel 1 --threads 1 --offline"
    with background([PROGRAM, "--model", model, *flags.split()], folder / "log", "model loaded"):
        yield Served(f"http://127.0.0.1:{port}/v1")


@pytest.mark.parametrize("check", ON_REAL_SERVERS)
async def test_llama_cpp(served, check):
    await check(served)
