"""A model loaded to be read, not sampled. Shapes: N contrasts, L layers, D width."""

from collections.abc import Sequence
from typing import Literal

import torch

from ...agents.debate.transcript import CONSENSUS
from ...agents.errors import InputError
from ...runtime.engines.model_files import local_model
from ...runtime.engines.pretrained import context_length
from ...runtime.engines.tokens import encode_chat
from ...runtime.engines.transformers.engine import load_model
from ...runtime.steering.vectors import Values
from ..model.template import encode_trace
from .activations import Encoded, read_replies, reply_losses
from .contrasts import Contrast, ReplyInContext
from .tuning import tune


class ModelReader:
    def __init__(self, name: str, dtype: str, gpus: int = 1) -> None:
        spread = {"device_map": "balanced"} if gpus > 1 else {}
        self.name, (self.model, self.tokenizer) = name, load_model(local_model(name), dtype, **spread)
        self.sizes = self.model.config.get_text_config()

    def about(self) -> tuple[int, str]:
        """The model's depth, and the model that it was trained from."""
        return self.sizes.num_hidden_layers, getattr(self.model.config, "moot_base_model", self.name)

    def differences(
        self, contrasts: Sequence[Contrast], layers: Sequence[int], pooling: Literal["mean", "last"]
    ) -> tuple[Values, Values]:
        """Each contrast's difference in state, and the sum of the states that they point away from."""
        texts = [self._encode(text) for each in contrasts for text in (each.toward, *each.away)]
        groups = read_replies(self.model, texts, layers, pooling).split([1 + len(c.away) for c in contrasts])
        toward_NLD, away_NLD = (
            torch.stack([g[0] for g in groups]),
            torch.stack([g[1:].mean(0) for g in groups]),
        )
        return (toward_NLD - away_NLD).numpy(), away_NLD.sum(0).numpy()

    def tuned(
        self, start_D: Values, layer: int, contrasts: Sequence[Contrast], steps: int, negative: bool
    ) -> Values:
        def whole(contrast: Contrast, text: ReplyInContext) -> Encoded:
            reply = f"{text.lead}{text.reply}\n\n{CONSENSUS}" if text.lead else text.reply
            return self._encode(ReplyInContext(contrast.plain, reply))

        texts = {1: [whole(each, each.toward) for each in contrasts]}
        if negative:  # These keep the agent's tag, because a model that has learned to write it still will.
            texts[-1] = [whole(each, text) for each in contrasts for text in each.away]
        return tune(self.model, layer, torch.tensor(start_D), texts, steps).numpy()

    def losses(self, texts: Sequence[ReplyInContext]) -> list[tuple[float, int]]:
        """Each reply's negative log probability, and its tokens."""
        encoded = list(map(self._encode, texts))
        return list(zip(reply_losses(self.model, encoded), (len(reply) for _, reply in encoded), strict=True))

    def _encode(self, text: ReplyInContext) -> Encoded:
        context = encode_chat(self.tokenizer, text.messages) + encode_trace(self.tokenizer, text.lead)
        if (room := context_length(self.model.config) - len(context)) < 1:
            raise InputError(f"The question {text.messages[-1]['content']!r:.60} fills the model's context.")
        return context, encode_trace(self.tokenizer, text.reply)[:room]
