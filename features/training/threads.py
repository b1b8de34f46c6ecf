"""How the networks share the cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)  # finding the loaded libraries takes longer than classifying a sample


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    if count == before:  # setting it, even to the same, empties PyTorch's cache of convolutions
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def side_by_side() -> Iterator[int]:
    """Take the threads from PyTorch and BLAS, and yield their count to a caller that has a task for each.

    The matrices here are too small to be split across cores well.
    """
    count = torch.get_num_threads()
    with torch_threads(1), _libraries().limit(limits=1, user_api="blas"):
        yield count
