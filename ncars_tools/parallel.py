"""The one way to run work in parallel: on this machine's threads, or on a dask.distributed cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from ncars_tools.errors import SettingsError

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_TIMEOUT_S = 10


def core_count() -> int:
    """The cores that this process may use, which under SLURM or in a container is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, jobs: int | None = None, scheduler: str | None = None
) -> Iterator[Result]:
    """Yield `function(item)` in the order of `items`, taking only a few items ahead so that memory stays flat.

    `jobs` threads do the work (default: one a core), so `function` should release the GIL. With `scheduler`, the
    address of a dask scheduler, its workers do, and `function` and the items must pickle.
    """
    with _cluster(scheduler) if scheduler else _threads(jobs or core_count()) as (executor, ahead):
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(executor.submit(function, item))
                if len(pending) > ahead():
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


@contextmanager
def _threads(jobs: int) -> Iterator[tuple[Executor, Callable[[], int]]]:
    with ThreadPoolExecutor(jobs) as executor:
        yield executor, lambda: jobs + 1


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, Callable[[], int]]]:
    try:
        from distributed import Client
    except ImportError:
        raise SettingsError("--scheduler needs dask.distributed. Install it: pip install distributed") from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(f"No dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        # Asked anew each time: on a batch system workers come and go during the run.
        yield client.get_executor(pure=False), lambda: sum(client.nthreads().values()) + 1
