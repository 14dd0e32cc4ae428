"""GRPO on a worker: sample under the current limit, reward, update."""

import asyncio
import os
from typing import Any

import torch.distributed as dist
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer
from trl.models import unwrap_model_for_generation

from ...agents.debate.transcript import END
from ...agents.errors import InputError
from ...agents.problem import Problem
from ...runtime.engines.tokens import encode_chat
from ...runtime.engines.transformers.choosing import shares_a_row
from ...runtime.private_apis import sample_in_batches
from ..config import GrpoSettings
from ..distributed.curves import Measurements, known_mean
from ..distributed.schedule import training_order
from ..distributed.worker import TrainingLoop, Worker
from ..model.student import Student, end_ids
from ..model.template import prompt
from .agreement import with_votes
from .rewards import Rewards, Scored, as_verdict, final_answer
from .rollouts import roll_out
from .schedules import format_weight, token_limit, within_context

_VLLM_SHARE = 0.3
"""Of a GPU whose memory, or a model whose size, is unknown."""


class SparingTrainer(GRPOTrainer):
    """Leaves out of the forward and backward pass every rollout that is no better or worse than its group."""

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        lengths = inputs["completion_mask"].sum(1) * (inputs["advantages"] != 0)
        # Workers must all make a pass, of equally many rows. With nothing to learn, it is one token long.
        count = max(1, int(self.accelerator.gather(lengths.count_nonzero()).max()))  # pyright: ignore
        rows, length = lengths.topk(count).indices, max(1, int(lengths.max()))
        kept = dict(inputs)
        for name, value in inputs.items():
            if name != "num_items_in_batch":  # The loss stays a mean over the whole step's tokens.
                kept[name] = (
                    value[rows] if name.startswith(("prompt", "advantages")) else value[rows, :length]
                )
        return super().compute_loss(model, kept, *args, **kwargs)


def fit(worker: Worker, settings: GrpoSettings, problems: list[Problem], rewards: Rewards) -> int:
    """Returns how many problems were left out as too long."""
    student = worker.load(settings.lora)
    tokenizer = student.tokenizer
    if settings.start == "sft" and END not in tokenizer.get_vocab():
        raise InputError(
            f"The model '{worker.job.model}' does not know the debate tags: run `moot sft` on it first."
        )
    lengths = [len(encode_chat(tokenizer, prompt(tokenizer, problem))) for problem in problems]
    settings, fitting = within_context(settings, lengths, student.context)
    order = training_order(len(fitting), settings.steps * settings.problems_per_step, worker.job.seed)
    remaining = [fitting[index] for index in order[worker.start * settings.problems_per_step :]]
    vllm, plan = worker.job.train.rollouts == "vllm", worker.job.rollouts
    scored: list[Scored] = []

    # One loop for every step, since a judge's client belongs to the loop that first used it.
    scoring = asyncio.Runner()

    def reward(completion_ids: list[list[int]], problem: list[int], trainer_state: Any, **_: Any) -> Any:
        # TRL's own `completions` have lost their special tokens, and so every tag.
        texts = tokenizer.batch_decode(completion_ids, skip_special_tokens=False)
        if settings.start == "base":
            texts = as_verdicts(student, texts)
        weight = format_weight(settings, worker.start + trainer_state.global_step)
        pairs = list(zip(problem, texts, strict=True))
        # A group's rollouts may lie on several workers, and all have a vote.
        answers = _from_every_worker([(index, final_answer(problems[index], text)) for index, text in pairs])
        voted = with_votes(problems, answers, settings)
        scored[:] = scoring.run(rewards.score_all([(voted[index], text) for index, text in pairs], weight))
        # One sum, because TRL would count a missing part as zero. A missing whole gets no advantage.
        return [each.total for each in scored]

    def sample(prompts: list[Any], trainer: Any) -> dict[str, Any]:
        # TRL's docstring says that each prompt comes once, but its sampler repeats it for every rollout.
        asked = [encode_chat(tokenizer, messages) for messages in prompts]
        limit = trainer.generation_config.max_new_tokens
        with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator) as model:
            written = roll_out(model, asked, trainer.eos_token_ids, limit, settings.temperature)
        return {"prompt_ids": asked, "completion_ids": written, "logprobs": None}

    def make_trainer(shared: dict[str, Any]) -> GRPOTrainer:
        config = GRPOConfig(
            **shared,
            learning_rate=settings.learning_rate,
            beta=settings.kl_weight,
            num_generations=settings.rollouts,
            temperature=settings.temperature,
            max_completion_length=settings.first_limit,
            shuffle_dataset=False,
            pad_to_multiple_of=None,
            router_aux_loss_coef=0.0 if settings.lora.rank else None,  # An adapter leaves the routers alone.
            use_vllm=vllm,
            vllm_mode="colocate",
            vllm_gpu_memory_utilization=(plan and plan.vllm_share) or _VLLM_SHARE,
            ds3_gather_for_generation=not plan or plan.on_whole_weights,
            vllm_max_model_length=max(lengths[index] for index in fitting) + settings.first_limit,
        )
        rows = [{"prompt": prompt(tokenizer, problems[index]), "problem": index} for index in remaining]
        os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
        # On a GPU, one padded batch is quicker than attending to one sequence at a time.
        padded = worker.use_gpu or not shares_a_row(student.model.eval())
        trainer = SparingTrainer(
            student.model,
            reward,
            config,
            train_dataset=Dataset.from_list(rows),
            processing_class=tokenizer,
            rollout_func=None if padded else sample,
        )
        if plan and not vllm:  # vLLM queues what its cache cannot hold.
            sample_in_batches(trainer, plan.at_once)
        return trainer

    def before_step(trainer: GRPOTrainer, step: int) -> None:
        # Tokens past the limit could earn nothing, so they are never generated.
        if vllm:
            trainer.vllm_generation.max_completion_length = token_limit(settings, step)
        else:
            trainer.generation_config.max_new_tokens = token_limit(settings, step)

    def measure(logs: dict[str, float], step: int) -> Measurements:
        everyone: list[Scored] = _from_every_worker(scored)
        group = sorted(everyone[: settings.rollouts], key=lambda each: each.total or 0)
        return {
            "loss": logs["loss"],
            "reward": known_mean(each.total for each in everyone),
            **{name: known_mean(each.parts[name] for each in everyone) for name in group[0].parts},
            "missing": [each.total for each in everyone].count(None) / len(everyone),
            "length": logs["completions/mean_length"],
            "cut_short": logs["completions/clipped_ratio"],
            "flat_groups": logs["frac_reward_zero_std"],
            "kl": logs.get("kl"),
            "limit": token_limit(settings, step),
            "format_weight": format_weight(settings, step),
            "rollouts": [
                {"id": each.id, "text": each.text, "reward": each.total} for each in (group[-1], group[0])
            ],
        }

    with scoring:
        worker.train(student, TrainingLoop(settings.steps, make_trainer, before_step, measure))
    worker.save_model(settings.lora)
    return len(problems) - len(fitting)


def _from_every_worker(own: list[Any]) -> list[Any]:
    shares: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(shares, own)
    return [each for share in shares for each in share]


def as_verdicts(student: Student, texts: list[str]) -> list[str]:
    """Gemma, Phi and others end a reply with a token that is not their tokenizer's own end."""
    ends = student.tokenizer.convert_ids_to_tokens([student.tokenizer.eos_token_id, *end_ids(student.model)])
    return [as_verdict(text, next(filter(text.endswith, ends), ends[0])) for text in texts]
