"""vLLM's own OpenAI server, on loopback."""

import sys
from contextlib import contextmanager

from support.nodes import free_port
from support.vllm_endpoint import background

_VARIABLES = {
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
}


@contextmanager
def vllm_server(folder, name, log, *flags):
    """Gives its URL."""
    port = free_port()
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", folder, *flags]
    command += (
        f"--served-model-name {name} --host 127.0.0.1 --port {port} --dtype float32 --enforce-eager".split()
    )
    with background(command, log, "Application startup complete", **_VARIABLES):
        yield f"http://127.0.0.1:{port}/v1"
