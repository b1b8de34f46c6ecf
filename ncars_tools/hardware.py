"""What this machine offers PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_TORCH_THREADS = torch.get_num_threads()


def best_device() -> torch.device:
    """A GPU when there is one."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def fast_bfloat16() -> bool:
    """Whether the processor has bfloat16 instructions. Without them that type is slower than float32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Keep this thread's PyTorch work on one core. Side by side such threads are faster than one split across cores,
    and their results do not depend on how many there are."""
    torch.get_num_threads()  # a thread takes the process's count at its first call, which would undo the next line
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(_TORCH_THREADS)
