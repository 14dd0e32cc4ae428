"""Refusing a plan whose models cannot work, or cannot be counted, before any of it is paid for."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from ..budget.prices import check_prices
from ..config import ModelSettings
from ..engines.model_files import HubUnreachable
from ..teams.speakers import SpeakerSpec
from ..teams.spec import TeamSpec
from ..teams.tool_support import check_tool_support
from .job import GenerationJob
from .steps import GenerationStep, Step


def check_steps(steps: Sequence[Step], team: TeamSpec) -> None:
    """The models of the first step need no check, because they all load before any is asked."""
    working = [step for step in steps if any(decision.needs_work for decision in step.decisions)]
    check_prices([seat for job in _jobs(working) for seat in job.team.speakers], team)
    _check(model for model in _given_models(working[1:]) if model not in _given_models(working[:1]))
    check_tool_support(_given_seats(working))


def check_model_folders(steps: Sequence[Step]) -> None:
    """For a dry run, which loads no model and asks no hub."""
    _check(model for model in _given_models(steps) if Path(model.name).is_dir())
    check_tool_support(seat for seat in _given_seats(steps) if Path(seat.model.name).is_dir())


def _jobs(steps: Iterable[Step]) -> list[GenerationJob]:
    jobs = (job for step in steps if isinstance(step, GenerationStep) for job in step.jobs)
    return [job for job in jobs if job.decision.needs_work]


def _given_seats(steps: Iterable[Step]) -> list[SpeakerSpec]:
    """Those whose model Moot would load itself, but for any that an earlier stage makes."""
    seats = (seat for job in _jobs(steps) if not job.fingerprint.made_from for seat in job.team.speakers)
    return [seat for seat in seats if not seat.model.url]


def _given_models(steps: Iterable[Step]) -> list[ModelSettings]:
    return list({seat.model.key: seat.model for seat in _given_seats(steps)}.values())


def _check(models: Iterable[ModelSettings]) -> None:
    for model in models:
        from ..engines.model_check import check_model

        with suppress(HubUnreachable):  # The machine that loads it may have a copy.
            check_model(model.name, vllm=model.engine != "transformers" and bool(find_spec("vllm")))
