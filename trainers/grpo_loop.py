"""GRPO on a worker: sample under the current limit, reward, update."""

from collections.abc import Callable
from typing import Any

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from ..agents.errors import InputError
from ..agents.problem import Problem
from ..agents.trace_text import END
from ..runtime.tokens import encode_chat
from .curves import Row
from .examples import training_order
from .prompts import prompt
from .rewards import right_verdict, well_formed
from .schedules import format_weight, token_limit
from .settings import GrpoSettings
from .student import Student
from .worker import Plan, Worker


def fit(worker: Worker, settings: GrpoSettings, problems: list[Problem]) -> Row:
    student = worker.load(settings.lora)
    tokenizer = student.tokenizer
    _check(student, worker.job.model, settings, problems)
    order = training_order(len(problems), settings.steps * settings.problems_per_step, worker.job.seed)
    remaining = order[worker.start * settings.problems_per_step :]

    def make_trainer(shared: dict[str, Any]) -> GRPOTrainer:
        config = GRPOConfig(
            **shared,
            learning_rate=settings.learning_rate,
            beta=settings.kl_weight,
            num_generations=settings.rollouts,
            temperature=settings.temperature,
            max_completion_length=settings.first_limit,
            shuffle_dataset=False,
        )
        rows = [{"prompt": prompt(tokenizer, problems[index]), "problem": index} for index in remaining]
        return GRPOTrainer(
            student.model,
            [_for_trl(reward, tokenizer, problems) for reward in (well_formed, right_verdict)],
            config,
            train_dataset=Dataset.from_list(rows),
            processing_class=tokenizer,
        )

    def before_step(trainer: GRPOTrainer, step: int) -> None:
        # Tokens past the limit could earn nothing, so they are never generated.
        trainer.generation_config.max_new_tokens = token_limit(settings, step)
        trainer.reward_weights[0] = format_weight(settings, step)

    def measure(logs: dict[str, float], step: int) -> Row:
        return {
            "loss": logs["loss"],
            "reward": logs["reward"],
            "well_formed": logs["rewards/well_formed/mean"],
            "right_verdict": logs["rewards/right_verdict/mean"],
            "length": logs["completions/mean_length"],
            "cut_short": logs["completions/clipped_ratio"],
            "flat_groups": logs["frac_reward_zero_std"],
            "kl": logs.get("kl"),
            "limit": token_limit(settings, step),
            "format_weight": format_weight(settings, step),
        }

    worker.train(student, Plan(settings.steps, make_trainer, before_step, measure))
    worker.save_model(settings.lora)
    return {}


def _for_trl(reward: Callable[[str, Problem], float], tokenizer: Any, problems: list[Problem]) -> Any:
    def score(completion_ids: list[list[int]], problem: list[int], **_: Any) -> list[float]:
        # TRL's own `completions` have lost their special tokens, and so every tag.
        texts = tokenizer.batch_decode(completion_ids, skip_special_tokens=False)
        return [reward(text, problems[index]) for text, index in zip(texts, problem, strict=True)]

    score.__name__ = reward.__name__  # TRL logs a reward under its function's name.
    return score


def _check(student: Student, name: str, settings: GrpoSettings, problems: list[Problem]) -> None:
    tokenizer = student.tokenizer
    if END not in tokenizer.get_vocab():
        raise InputError(f"The model '{name}' does not know the debate tags: run `moot sft` on it first.")
    longest = max(len(encode_chat(tokenizer, prompt(tokenizer, problem))) for problem in problems)
    if longest + settings.first_limit > student.context:
        raise InputError(
            f"A prompt of {longest:,} tokens and a rollout of {settings.first_limit:,} overflow the model's "
            f"context of {student.context:,}: lower grpo.first_limit, or use shorter problems."
        )
