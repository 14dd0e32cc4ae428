"""Resuming from an object store, on one DeepSpeed worker without Ray."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest

from moot.agents.debate.transcript import CONSENSUS, END
from moot.agents.problem import Problem
from moot.runtime.store.stage import StageFolder
from moot.trainers.config import Lora, SftSettings, TrainSettings
from moot.trainers.distributed.curves import read_curves
from moot.trainers.distributed.job import Stepped, TrainingJob
from moot.trainers.sft.examples import Example


def losses(model, name, *runs, rank=4, dtype="float32"):
    """The curve that SFT leaves after `runs`, each a ZeRO stage and the step to interrupt it at."""
    from moot.trainers.distributed.worker import Worker
    from moot.trainers.sft.loop import fit

    examples = [Example(Problem("", f"Q{n}"), "verdict", f"{CONSENSUS}: {n**n}\n\n{END}") for n in range(8)]
    settings = SftSettings(epochs=3, batch_size=4, learning_rate=1e-3, lora=Lora(rank=rank))
    stage = StageFolder(f"memory://{name}")
    stage.begin({})
    taken = []
    for zero_stage, stop in runs:

        def post(event, stop=stop):
            taken.extend([event.measurements["step"]] if isinstance(event, Stepped) else [])
            if taken and taken[-1] == stop:
                raise KeyboardInterrupt

        train = TrainSettings(zero_stage=zero_stage, micro_batch_size=2, dtype=dtype, checkpoint_seconds=0)
        with suppress(KeyboardInterrupt):
            fit(
                Worker(TrainingJob("sft", model, stage, train, 4, 0), False, post),
                settings,
                examples,
                [CONSENSUS, END],
            )
    assert taken == [1, 2, 3, 4, 5, 6]
    assert stage.exists("model/model.safetensors")
    return [row["loss"] for row in read_curves(stage)]


def test_a_resumed_run_repeats_an_unbroken_one(tiny_model):
    # In a process of its own, since DeepSpeed and Accelerate keep global state.
    rank = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}
    private = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "HF_HUB_OFFLINE": "1"}
    environment = os.environ | rank | private | {"DS_ACCELERATOR": "cpu", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, __file__, tiny_model], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    curves = json.loads(done.stdout.splitlines()[-1])
    assert curves["resumed"] == curves["unbroken"]
    assert curves["resumed under ZeRO-3"] == pytest.approx(curves["unbroken"], rel=1e-5)
    whole = curves["all weights, unbroken"]
    assert curves["all weights, resumed under ZeRO-3"] == pytest.approx(whole, rel=1e-4)
    assert whole[-1] < curves["unbroken"][-1]
    assert curves["in the machine's fastest type, resumed"] == pytest.approx(curves["unbroken"], rel=0.01)
    # Split another way, the weights and the place in the data carry over, and only Adam starts afresh.
    assert curves["resharded"][:3] == pytest.approx(curves["unbroken"][:3], rel=1e-5)
    assert curves["resharded"][3:] != pytest.approx(curves["unbroken"][3:], rel=1e-5)


if __name__ == "__main__":
    import torch.distributed as dist

    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    runs = {
        "unbroken": [(2, None)],
        "resumed": [(2, 2), (2, 4), (2, None), (2, None)],
        "resharded": [(2, 2), (3, None)],
        "resumed under ZeRO-3": [(3, 2), (3, None)],
    }
    curves = {name: losses(sys.argv[1], name, *runs[name]) for name in runs}
    for name in ("unbroken", "resumed under ZeRO-3"):
        curves[f"all weights, {name}"] = losses(sys.argv[1], f"full {name}", *runs[name], rank=0)
    curves["in the machine's fastest type, resumed"] = losses(
        sys.argv[1], "auto", (2, 2), (2, None), dtype="auto"
    )
    print(json.dumps(curves))
