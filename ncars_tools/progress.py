"""Progress bars for long work, quiet when not on a terminal."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, description: str, **options: Any) -> "tqdm[Any]":
    """A tqdm bar over `items`, or one to `update` by hand when they are None."""
    return tqdm(items, desc=description, disable=None, leave=False, dynamic_ncols=True, **options)
