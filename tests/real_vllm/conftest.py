"""These tests need a real vLLM: run them with .venv-vllm/bin/pytest."""

from importlib.util import find_spec

# Without vLLM, this folder itself is found under that name, as a namespace package with no origin.
if not getattr(find_spec("vllm"), "origin", None):
    collect_ignore_glob = ["test_*.py"]
