"""What this machine offers PyTorch."""

import torch


def best_device() -> torch.device:
    """A GPU when there is one."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def fast_bfloat16() -> bool:
    """Whether the processor has bfloat16 instructions. Without them that type is slower than float32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
