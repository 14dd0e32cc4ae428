"""Storing float32 values in bfloat16 without losing a small update.

bfloat16 keeps eight bits, so rounding to the nearest value undoes any change below about 0.3% of a weight.
"""

import torch
from torch import Tensor


def round_unbiased(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Round up or down by lot, so that the expected result is the exact value. Torch's seed decides."""
    if dtype != torch.bfloat16:
        return values.to(dtype)
    # A bfloat16 is the upper half of a float32, and noise in the lower half carries into it that often.
    bits = values.float().view(torch.int32)
    return torch.randint_like(bits, 2**16).add_(bits).bitwise_and_(-(2**16)).view(torch.float32).to(dtype)
