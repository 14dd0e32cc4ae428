"""The endpoint on real Ray Serve, with the transformers engine."""

import socket

import pytest

from moot.agents.chat import user
from moot.agents.errors import InputError
from moot.cluster.serve import serve
from moot.cluster.serve_settings import ServeSettings
from moot.runtime.model_settings import ModelSettings
from support.models import save_tiny_model
from support.nodes import free_port
from support.vllm_endpoint import EndpointChecks, serving


class TestEndpoint(EndpointChecks):
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, tmp_path_factory):
        with serving(tmp_path_factory.mktemp("served"), "transformers") as server:
            yield server

    async def test_the_explicit_debate_is_a_second_model(self, server):
        async with server.client() as client:
            assert [model.id async for model in client.models.list()] == ["moot", "moot-debate"]
            reply = await client.chat.completions.create(model="moot-debate", messages=[user("2+3?")])
        assert "Agent 3, round 2" in reply.choices[0].message.content
        assert reply.usage.completion_tokens == 12

    # These two come last: the first must see the debate's process, and the second stops the server.
    test_nothing_listens_beyond_loopback = EndpointChecks.test_nothing_listens_beyond_loopback
    test_ctrl_c_leaves_no_process = EndpointChecks.test_ctrl_c_leaves_no_process


def test_a_busy_port_is_bad_input(tiny_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match=f"port {port} .*already in use"):
            serve(ModelSettings(name=tiny_model), None, ServeSettings(port=port))


def test_a_public_address_needs_a_key(tiny_model, monkeypatch):
    monkeypatch.delenv("MOOT_API_KEY", raising=False)
    with pytest.raises(InputError, match="needs an API key: set MOOT_API_KEY"):
        serve(ModelSettings(name=tiny_model), None, ServeSettings(host="0.0.0.0"))


def test_a_model_that_cannot_load_is_bad_input(ray_cluster, tmp_path):
    save_tiny_model(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"^Cannot load the model"):
        serve(ModelSettings(name=str(tmp_path)), None, ServeSettings(port=free_port()))
