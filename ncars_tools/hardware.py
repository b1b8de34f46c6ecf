"""Where numerical work runs: the device for PyTorch, and how many threads the libraries may start.

Importing this module does not load PyTorch.
"""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

from threadpoolctl import ThreadpoolController

from ncars_tools.errors import SettingsError

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)


def best_device(name: str | None = None) -> "torch.device":
    """The device `name`, such as "cpu", "cuda:1" or "mps", once it has been seen to work.

    With no name it is an NVIDIA GPU if one works, and otherwise the CPU. Apple's GPU is used only on request, since
    PyTorch aborts when two threads call it at once: a caller that is given "mps" must keep to one thread.
    """
    import torch

    chosen = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        probe = torch.ones(1, device=chosen)
        (probe + probe).item()  # a GPU that this build of PyTorch does not support fails only when it computes
        return probe.device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        if name:
            raise SettingsError(f"PyTorch cannot use the device {name!r}. Leave it out, or try cpu.") from error
        log.warning("PyTorch cannot use the GPU (%s), so the CPU does the work.", str(error).partition("\n")[0])
        return torch.device("cpu")


def fast_bfloat16() -> bool:
    """Whether the processor has bfloat16 instructions. Without them that type is slower than float32."""
    import torch

    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Let PyTorch, BLAS and OpenMP use `count` threads, or with None as many as they do now.

    It reaches only the libraries that are already loaded. It may be nested, and entered by several threads at once;
    BLAS has one count for the whole process, which only the main thread changes. Threads that each work under a limit
    of 1 are faster than one task split across cores, and their results do not depend on how many there are.
    """
    if count is None:
        yield
        return
    which = None if threading.current_thread() is threading.main_thread() else "openmp"
    with _torch_threads(count), _libraries(len(sys.modules)).limit(limits=count, user_api=which):
        yield


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    torch = sys.modules.get("torch")
    # Setting the count, even to the same, empties PyTorch's cache of convolutions.
    if torch is None or not hasattr(torch, "get_num_threads") or (before := torch.get_num_threads()) == count:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@lru_cache(1)
def _libraries(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries takes longer than classifying a sample, so it is done again only after an import."""
    return ThreadpoolController()
