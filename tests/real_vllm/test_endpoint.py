"""The endpoint on real Ray Serve, with vLLM inside each of two replicas."""

import pytest

from support.vllm_endpoint import EndpointChecks, serving


class TestEndpoint(EndpointChecks):
    replicas = 2

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, tmp_path_factory):
        with serving(tmp_path_factory.mktemp("served"), "vllm", "serve.replicas=2") as server:
            yield server
