"""The endpoint on real Ray Serve, with vLLM inside its replica."""

import pytest

from support.vllm_endpoint import EndpointChecks, serving


class TestEndpoint(EndpointChecks):
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, tmp_path_factory):
        with serving(tmp_path_factory.mktemp("served"), "vllm") as server:
            yield server
