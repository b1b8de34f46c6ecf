"""Where numerical work runs: the device for PyTorch, and how many threads the libraries may start.

Importing this module does not load PyTorch.
"""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from threadpoolctl import ThreadpoolController

from ncars_tools.errors import SettingsError

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

_lock = threading.Lock()
_limits: list[int] = []  # those in force in any thread, the latest last
_unlimited: dict[str, int] = {}  # each library's count before the first of them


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

    It reaches only the libraries that are already loaded. It may be nested, and entered by several threads at once.
    Threads that each work under a limit of 1 are faster than one task split across cores, and their results do not
    depend on how many there are.
    """
    if count is None:
        yield
        return
    with _lock:
        _limits.append(count)
        _apply_limits()
    try:
        yield
    finally:
        with _lock:
            del _limits[-1 - _limits[::-1].index(count)]
            _apply_limits()


def _apply_limits() -> None:
    pools = _thread_pools(len(sys.modules))
    for name, (get_count, _) in pools.items():
        _unlimited.setdefault(name, get_count())
    for name, (get_count, set_count) in pools.items():
        wanted = _limits[-1] if _limits else _unlimited[name]
        if get_count() != wanted:  # setting PyTorch's, even to the same, empties its cache of convolutions
            set_count(wanted)
    # OpenMP's count is each thread's own. A worker may have been left at a limit, and must not be asked afresh.
    if not _limits and threading.current_thread() is threading.main_thread():
        _unlimited.clear()


@lru_cache(1)
def _thread_pools(modules_loaded: int) -> dict[str, tuple[Callable[[], int], Callable[[int], Any]]]:
    """Finding the libraries takes longer than classifying a sample, so it is done again only after an import."""
    torch: Any = sys.modules.get("torch")
    pools = {"torch": (torch.get_num_threads, torch.set_num_threads)} if hasattr(torch, "set_num_threads") else {}
    libraries = ThreadpoolController().lib_controllers
    return pools | {library.filepath: (library.get_num_threads, library.set_num_threads) for library in libraries}
