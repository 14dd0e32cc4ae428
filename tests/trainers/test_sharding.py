"""Real DeepSpeed in one process: what the first of four workers holds, and rollouts in small batches."""

import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from moot.agents.debate.transcript import END
from moot.agents.problem import Problem
from moot.runtime.hosting.shapes import shape_of
from moot.runtime.store.stage import StageFolder
from moot.trainers.config import GrpoSettings, Lora, SftSettings, TrainSettings
from moot.trainers.distributed.job import RolloutPlan, Stepped, TrainingJob
from moot.trainers.distributed.memory import TrainingMemory
from moot.trainers.grpo.rewards import Rewards
from moot.trainers.sft.examples import Example
from support.models import save_tiny_model

WORKERS, LAYOUTS = 4, [(2, 64), (3, 64)]
pytestmark = pytest.mark.slow


def in_its_own_process(function, model, workers):
    """DeepSpeed and Accelerate keep global state."""
    rank = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": str(workers), "LOCAL_WORLD_SIZE": str(workers)}
    environment = os.environ | rank | {"DS_ACCELERATOR": "cpu", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    environment["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    environment["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    command = [sys.executable, __file__, function.__name__, model]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def worker_for(model, name, train, post, batch_size=4, rollouts=None):
    from moot.trainers.distributed.worker import Worker

    (stage := StageFolder(f"memory://{name}")).begin({})
    return Worker(TrainingJob(name, model, stage, train, batch_size, 0, rollouts=rollouts), False, post)


def held_between_steps(model):
    """The other workers are imaginary, so the numbers that this one gathers mean nothing."""
    import gc

    import torch.distributed as dist
    from torch.testing._internal.distributed.fake_pg import FakeStore

    from moot.trainers.distributed import worker as module
    from moot.trainers.sft.loop import fit
    from support.tracing import Peak

    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=WORKERS)
    examples, held = [Example(Problem("", "Q"), "verdict", f"A{END}")] * 8, []

    def note(self, *_, **__):
        gc.collect()
        held.append(peak.now)
        raise KeyboardInterrupt

    module._Steps.on_log = note
    for stage, rank in LAYOUTS:
        train = TrainSettings(workers=WORKERS, zero_stage=stage, dtype="float32")
        with Peak() as peak, pytest.raises(KeyboardInterrupt):
            worker = worker_for(model, f"{stage}-{rank}", train, lambda _: None)
            fit(worker, SftSettings(batch_size=4, lora=Lora(rank=rank)), examples, [END])
    return held


def test_a_worker_holds_its_share_of_the_weights_and_the_optimizer(tmp_path):
    model = save_tiny_model(tmp_path, hidden_size=1024, intermediate_size=4096, num_attention_heads=8)
    for (stage, rank), held in zip(
        LAYOUTS, in_its_own_process(held_between_steps, model, WORKERS), strict=True
    ):
        memory = TrainingMemory(shape_of(model), TrainSettings(workers=WORKERS, zero_stage=stage), rank, 4)
        assert memory.resident + memory.gradients == pytest.approx(held, rel=0.05)


def sampled_batches(model):
    import torch.distributed as dist
    from transformers import GenerationMixin

    from moot.trainers.grpo import loop

    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    generate, sizes, steps = GenerationMixin.generate, [], []

    def counted(self, **inputs):
        sizes.append(len(inputs["input_ids"]))
        return generate(self, **inputs)

    GenerationMixin.generate, loop.shares_a_row = counted, lambda _: False  # As on a GPU.
    rewards = Rewards({"right": lambda _problem, text: zlib.crc32(text.encode()) % 2}, {"right": 1.0})
    settings = GrpoSettings(start="base", steps=2, problems_per_step=2, first_limit=6, last_limit=6)
    worker = worker_for(model, "grpo", TrainSettings(zero_stage=3), steps.append, 8, RolloutPlan(3, False))
    loop.fit(worker, settings, [Problem("", "Why?"), Problem("", "And how?")], rewards)
    return sizes, [step.measurements["missing"] for step in steps if isinstance(step, Stepped)]


def test_grpo_samples_a_few_rollouts_at_a_time_on_sharded_weights(tiny_model):
    assert in_its_own_process(sampled_batches, tiny_model, 1) == [[3, 3, 2] * 2, [0, 0]]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
