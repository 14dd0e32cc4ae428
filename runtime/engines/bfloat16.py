"""Whether this machine multiplies in bfloat16 itself. Emulated, it is far slower than float32."""

import torch


def has_bfloat16(gpu: bool) -> bool:
    if gpu:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
