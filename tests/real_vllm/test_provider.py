"""vLLM's own server as a provider."""

import pytest

from support.provider_checks import ON_REAL_SERVERS, Served
from support.thinker import save_thinker
from support.vllm_server import vllm_server


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    with vllm_server(save_thinker(folder), "m", folder / "log", "--reasoning-parser=qwen3") as url:
        yield Served(url)


@pytest.mark.parametrize("check", ON_REAL_SERVERS)
async def test_vllm(served, check):
    await check(served)
