"""Saying why a first run pauses."""

import logging
import sys
from functools import cache

from numba.core import event

logger = logging.getLogger(__name__)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced and sys.stderr.isatty():
            self.announced = True
            logger.info("Compiling for this machine. That takes up to a minute, and only on first use.")

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def announce_compiling() -> None:
    """From now on, give one notice on a terminal if numba has to compile rather than load from its cache."""
    event.register("numba:compile", _Announcer())
