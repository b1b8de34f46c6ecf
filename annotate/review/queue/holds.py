"""Who is looking at what, so that two reviewers are not given the same page."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

HOLDS_FILE = ".review-pages"

_VERSION = 1
_LEASE_S = 150  # a hidden browser tab reports in only once a minute
_GRACE_S = 15  # for a tab to report in after the server was started again
_FORGOTTEN_S = 86_400


@dataclass
class _Tab:
    reviewer: str
    until: float
    ids: list[str] = field(default_factory=list)


class Holds:
    """The samples and objects on the pages of each browser tab. A tab holds them for as long as it reports in.

    With a `path`, they are kept there for the next server. The file is no part of the work, and may be lost.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._tabs: dict[str, _Tab] = {}
        with suppress(OSError, ValueError, KeyError, TypeError):
            if path and (kept := json.loads(path.read_bytes()))["version"] == _VERSION:
                until = time.monotonic() + _GRACE_S
                self._tabs = {tab: _Tab(reviewer, until, ids) for tab, reviewer, ids in kept["tabs"]}

    def heard_from(self, reviewer: str, tab: str) -> None:
        known = self._tabs.get(tab)
        ids = known.ids if known and known.reviewer == reviewer else []
        self._tabs[tab] = _Tab(reviewer, time.monotonic() + _LEASE_S, ids)

    def hold(self, reviewer: str, tab: str, ids: Iterable[str]) -> None:
        self._tabs[tab] = _Tab(reviewer, time.monotonic() + _LEASE_S, list(ids))
        self._keep()

    def leave(self, tab: str) -> None:
        self._tabs.pop(tab, None)
        self._keep()

    def others(self, reviewer: str) -> list[str]:
        """Who else is reviewing now."""
        return sorted({tab.reviewer for tab in self._tabs_of_others(reviewer)})

    def of_others(self, reviewer: str) -> set[str]:
        """What they hold. A reviewer's own tabs do not keep each other out, or one that crashed would keep its page."""
        return {each for tab in self._tabs_of_others(reviewer) for each in tab.ids}

    def _tabs_of_others(self, reviewer: str) -> list[_Tab]:
        return [tab for tab in self._tabs.values() if tab.reviewer != reviewer and tab.until > time.monotonic()]

    def _keep(self) -> None:
        now = time.monotonic()
        self._tabs = {name: tab for name, tab in self._tabs.items() if tab.until > now - _FORGOTTEN_S}
        if self._path:
            tabs = [(name, tab.reviewer, tab.ids) for name, tab in self._tabs.items() if tab.until > now]
            with suppress(OSError):
                self._path.write_text(json.dumps({"version": _VERSION, "tabs": tabs}))
