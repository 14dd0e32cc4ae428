"""From a sequence's logits to its next token. Shapes: V vocabulary."""

import torch
from torch import Tensor

from ..json_guide import JsonGuide
from .generation import Generation


def sample(sequence: Generation, logits_V: Tensor) -> int:
    """Draw from the sequence's own random stream, so that its neighbours in the batch change nothing."""
    request, logits_V = sequence.request, _penalized(sequence, logits_V)
    if request.temperature < 1e-5:
        return int(logits_V.argmax())
    logits_V, order_V = logits_V.float(), None
    if request.top_k and 0 < request.top_k < len(logits_V):
        logits_V, order_V = logits_V.topk(request.top_k)
    elif request.top_p < 1:
        logits_V, order_V = logits_V.sort(descending=True)
    weights_V = (logits_V / request.temperature).softmax(0)
    if request.top_p < 1:
        weights_V = weights_V[: int((weights_V.cumsum(0) < request.top_p).sum()) + 1]
    cumulative_V = weights_V.cumsum(0, dtype=torch.float64)
    index = int(torch.searchsorted(cumulative_V, cumulative_V[-1] * sequence.random.random()))
    return index if order_V is None else int(order_V[index])


def sample_json(sequence: Generation, logits_V: Tensor, guide: JsonGuide) -> int:
    while True:
        allowed_V = torch.from_numpy(guide.allowed()).to(logits_V.device)
        if guide.accept(token := sample(sequence, logits_V.masked_fill(~allowed_V, -torch.inf))):
            return token


def logprobs_of(sequence: Generation, logits_V: Tensor, token: int) -> dict[int, float]:
    """The token's log probability and those of the likeliest, if the request wants them."""
    if sequence.request.logprobs is None:
        return {}
    logprobs_V = logits_V.float().log_softmax(0)
    tokens = [*logprobs_V.topk(sequence.request.logprobs).indices.tolist(), token]
    return dict(zip(tokens, logprobs_V[tokens].tolist(), strict=True))


def _penalized(sequence: Generation, logits_V: Tensor) -> Tensor:
    """OpenAI's penalties, which count the reply's tokens and not the prompt's."""
    request = sequence.request
    if not (request.presence_penalty or request.frequency_penalty):
        return logits_V
    written = torch.tensor(
        sequence.tokens[sequence.prompt_tokens :], dtype=torch.long, device=logits_V.device
    )
    counts_V = written.bincount(minlength=len(logits_V))
    return logits_V.float() - request.frequency_penalty * counts_V - request.presence_penalty * (counts_V > 0)
