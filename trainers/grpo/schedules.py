"""What changes as training goes on. Each is a function of the step, from 0, so a resume cannot lose it."""

from collections.abc import Sequence

from ...agents.errors import InputError
from ..config import GrpoSettings


def token_limit(settings: GrpoSettings, step: int) -> int:
    return round(_anneal(settings.first_limit, settings.last_limit, step, settings))


def format_weight(settings: GrpoSettings, step: int) -> float:
    return _anneal(settings.first_format_weight, settings.last_format_weight, step, settings)


def _anneal(first: float, last: float, step: int, settings: GrpoSettings) -> float:
    levels = min(settings.levels or settings.steps, settings.steps)
    return first + (last - first) * (step * levels // settings.steps) / max(1, levels - 1)


def within_context(
    settings: GrpoSettings, prompt_lengths: Sequence[int], context: int
) -> tuple[GrpoSettings, list[int]]:
    """The settings to train by, and the indices of the prompts that leave room for the longest rollout.

    A first limit that the user did not choose comes down, as far as the last, until nine prompts in ten do.
    """
    if settings.first_limit == GrpoSettings().first_limit:
        room = context - sorted(prompt_lengths)[(len(prompt_lengths) - 1) * 9 // 10]
        settings = settings.varied(first_limit=max(settings.last_limit, min(settings.first_limit, room)))
    fitting = [n for n, length in enumerate(prompt_lengths) if length + settings.first_limit <= context]
    if not fitting:
        raise InputError(
            f"A prompt of {min(prompt_lengths):,} tokens and a rollout of {settings.first_limit:,} overflow "
            f"the model's context of {context:,}: lower grpo.first_limit and grpo.last_limit, or use shorter "
            "problems."
        )
    return settings, fitting
