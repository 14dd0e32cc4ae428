"""Leaving out the rollouts of flat groups must save work and change no gradient."""

import pytest
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from moot.trainers.grpo.loop import SparingTrainer


@pytest.mark.parametrize(("advantages", "shape"), [([1, 0, -1, 0], (2, 7)), ([0, 0, 0, 0], (1, 4))])
def test_flat_groups_are_left_out_and_the_gradient_is_stock_trls(tiny_model, tmp_path, advantages, shape):
    config = GRPOConfig(tmp_path, use_cpu=True, bf16=False, gradient_checkpointing=False, report_to="none")
    trainer = SparingTrainer(tiny_model, lambda **_: [], config, Dataset.from_list([{"prompt": "x"}]))
    trainer.current_gradient_accumulation_steps = 1
    torch.manual_seed(0)
    mask = torch.arange(6) < torch.tensor([[4], [6], [2], [5]])
    inputs = {
        "prompt_ids": torch.randint(200, (4, 3)),
        "prompt_mask": torch.ones(4, 3, dtype=torch.long),
        "completion_ids": torch.randint(200, (4, 6)),
        "completion_mask": mask.long(),
        "advantages": torch.tensor(advantages, dtype=torch.float),
        "num_items_in_batch": mask.sum(),
    }
    model, shapes = trainer.model.train(), []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, given: shapes.append(given[0].shape))
    sparing, stock = (
        torch.autograd.grad(kind.compute_loss(trainer, model, inputs), list(model.parameters()))
        for kind in (SparingTrainer, GRPOTrainer)
    )
    torch.testing.assert_close(sparing, stock)
    assert shapes == [shape, (4, 9)]
