"""A saved model in plain vLLM, with nothing of Moot's loaded."""

import json
import os
import subprocess
import sys

import torch

from moot.agents.debate.transcript import CONSENSUS, END, agent_tag, tags
from moot.trainers.config import Lora
from moot.trainers.model.student import Student
from support.models import save_tiny_model

WORKING = f"{agent_tag(1, 1)}: 2+3\n\n{CONSENSUS}: 5\n\n"
PLAIN = """
import json, sys
from vllm import LLM, SamplingParams

llm = LLM(sys.argv[1], dtype="float32", enforce_eager=True, max_model_len=128, kv_cache_memory_bytes=2**26)
sampling = SamplingParams(temperature=0, max_tokens=60, skip_special_tokens=False)
(reply,) = llm.chat([{"role": "user", "content": "What is 2+3?"}], sampling)[0].outputs
print(json.dumps([reply.text, reply.finish_reason]))
"""


def test_it_writes_what_it_learned_and_stops_at_the_end_tag(tmp_path):
    base = save_tiny_model(tmp_path / "base", initializer_range=0.2, tie_word_embeddings=False)
    student = Student.load(base, Lora(rank=16, dropout=0), tags(1, 1), torch.float32)
    asked = [{"role": "user", "content": "What is 2+3?"}]
    text = student.tokenizer.apply_chat_template(asked, tokenize=False, add_generation_prompt=True)
    ids = student.tokenizer(text + WORKING + END, return_tensors="pt").input_ids
    optimizer = torch.optim.AdamW(student.trainable.values(), lr=3e-3)
    for _ in range(100):
        optimizer.zero_grad()
        student.model(ids, labels=ids).loss.backward()
        optimizer.step()
    student.save_merged(tmp_path / "model")
    private = {"VLLM_HOST_IP": "127.0.0.1", "VLLM_NO_USAGE_STATS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [sys.executable, "-c", PLAIN, tmp_path / "model"],
        env=os.environ | private | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert json.dumps([WORKING, "stop"]) in done.stdout
