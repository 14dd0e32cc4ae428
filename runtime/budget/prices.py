"""Refusing a `max_cost` that would not count what a run costs."""

from collections.abc import Sequence

from ...agents.errors import InputError
from ..config import ModelSettings
from ..teams.speakers import SpeakerSpec
from ..teams.spec import TeamSpec


def has_price(model: ModelSettings) -> bool:
    return model.prompt_price is not None or model.completion_price is not None


def check_prices(asked: Sequence[SpeakerSpec], team: TeamSpec) -> None:
    """Every server that is `asked` needs prices, and some model of the `team` must cost something."""
    if team.scheduling.max_cost is None or not asked:
        return
    models = [seat.model for seat in asked]
    unpriced = [m for m in models if m.url and not has_price(m)]
    if unpriced or not any(seat.model.cost(1, 1) for seat in (*asked, *team.speakers, *team.judges)):
        model = (unpriced or models)[0]
        where = f" at {model.url[0]}" if model.url else ""
        raise InputError(
            f"debate.max_cost needs prices, and the model '{model.name}'{where} has none. Set its "
            "prompt_price and completion_price, each for a million tokens (0 for a free server beside a "
            "paid one), or use debate.max_tokens."
        )
