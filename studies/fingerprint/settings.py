"""The recipe's `[fingerprint]` section."""

from pydantic import Field, NonNegativeInt

from ...agents.settings import Settings
from ...trainers.settings import T5Settings


class FingerprintSettings(Settings):
    shots: tuple[NonNegativeInt, ...] = Field(default=(0, 10), min_length=1)
    """How many labelled examples a reader is shown. Each number is a classifier of its own."""
    characters: int = Field(default=1200, ge=1)
    """A reader sees this much of each text."""
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence encoder for `--distance`."""
    t5: T5Settings = T5Settings()
    """The fine-tuned classifier."""
