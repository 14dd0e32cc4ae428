"""Checkpoints in the stage's folder. They hold no pickle, and any number of workers can resume from them.

checkpoints/STEP/weights.safetensors       the trained weights, whole
checkpoints/STEP/optimizer-RANK.safetensors  one worker's shard of Adam's state
checkpoint.json                            written last, it says which STEP counts
"""

from collections import deque
from dataclasses import asdict, dataclass

import torch
from safetensors.torch import load, save

from ...runtime.store.folder import Folder


@dataclass(frozen=True)
class Checkpoint:
    step: int
    """The steps that are done."""
    sharding: str
    """How the optimizer was split. Its state fits only the same split."""

    @classmethod
    def latest(cls, stage: Folder) -> "Checkpoint | None":
        if not stage.exists("checkpoint.json"):
            return None
        saved = stage.read_json("checkpoint.json")
        return cls(saved["step"], saved["sharding"])

    def write_weights(self, stage: Folder, weights: dict[str, torch.Tensor]) -> None:
        stage.write(self._file("weights"), save(weights))

    def read_weights(self, stage: Folder) -> dict[str, torch.Tensor]:
        return load(stage.read(self._file("weights")))

    def write_optimizer(self, stage: Folder, rank: int, optimizer: torch.optim.Optimizer) -> None:
        tensors = {
            f"{index}.{name}": tensor.cpu()
            for index, state in enumerate(optimizer.state.values())
            for name, tensor in state.items()
        }
        stage.write(self._file(f"optimizer-{rank}"), save(tensors))

    def restore_optimizer(self, stage: Folder, rank: int, optimizer: torch.optim.Optimizer) -> None:
        """Hand each partition its state at its first update, the only time that ZeRO shows it to Adam."""
        saved: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in load(stage.read(self._file(f"optimizer-{rank}"))).items():
            index, _, name = key.partition(".")
            saved.setdefault(int(index), {})[name] = tensor
        waiting = deque(saved[index] for index in sorted(saved))

        def fill(*_: object) -> None:
            for group in optimizer.param_groups:
                for partition in group["params"]:
                    if waiting and not optimizer.state[partition]:
                        optimizer.state[partition] = {
                            name: tensor if name == "step" else tensor.to(partition.device)
                            for name, tensor in waiting.popleft().items()
                        }

        optimizer.register_step_pre_hook(fill)

    def commit(self, stage: Folder) -> None:
        """Make this the checkpoint that counts, once every worker has written its part."""
        stage.write_json("checkpoint.json", asdict(self))
        for name in (stage / "checkpoints").names():
            if name != str(self.step):
                (stage / "checkpoints" / name).remove()

    def _file(self, name: str) -> str:
        return f"checkpoints/{self.step}/{name}.safetensors"
