"""Refusing a model that cannot call its agent's functions, before anything is spent."""

from collections.abc import Iterable
from contextlib import suppress

from ..engines.model_files import HubUnreachable, without_weights
from .speakers import AgentSpec, SpeakerSpec


def check_tool_support(seats: Iterable[SpeakerSpec]) -> None:
    """A server can only be asked, so it refuses for itself."""
    embedded = (seat for seat in seats if isinstance(seat, AgentSpec) and not seat.model.url)
    for name in dict.fromkeys(
        seat.model.name for seat in embedded if seat.toolbox and seat.toolbox.functions
    ):
        from ..engines.pretrained import load_tokenizer  # These take seconds to import.
        from ..engines.tool_format import ToolFormat

        with suppress(HubUnreachable), without_weights(name) as (folder, _):
            ToolFormat.of(load_tokenizer(folder), name)
