"""The endpoint on real Ray Serve, with the transformers engine."""

import socket

import pytest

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
