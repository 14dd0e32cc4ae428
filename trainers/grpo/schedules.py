"""What changes as training goes on. Each is a function of the step, from 0, so a resume cannot lose it."""

from ..config import GrpoSettings


def token_limit(settings: GrpoSettings, step: int) -> int:
    return round(_anneal(settings.first_limit, settings.last_limit, step, settings))


def format_weight(settings: GrpoSettings, step: int) -> float:
    return _anneal(settings.first_format_weight, settings.last_format_weight, step, settings)


def _anneal(first: float, last: float, step: int, settings: GrpoSettings) -> float:
    levels = min(settings.levels or settings.steps, settings.steps)
    return first + (last - first) * (step * levels // settings.steps) / max(1, levels - 1)
