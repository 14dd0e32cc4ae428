"""These tests need a real vLLM: run them with .venv-vllm/bin/pytest."""

from importlib.util import find_spec

if not find_spec("vllm"):
    collect_ignore_glob = ["test_*.py"]
