"""The blind audit's draw, and what its answers say about the samples that nobody looked at."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import exp, lgamma
from random import Random

from annotate.project import Project
from annotate.project.decisions import Audit
from annotate.project.log import unchanged_since_audit

MAX_AUDIT_SIZE = 5_000

_TAIL = 0.025


@dataclass(frozen=True)
class AuditReport:
    """An audit that drew `size` of `population` samples.

    Once it is finished, `errors` of those drawn were relabelled or rejected, and with 95% confidence `errors_left`
    bounds the number among those not drawn. Until then both are None, so that nobody can stop on a good figure.
    """

    reviewer: str
    started_at: str
    state: str
    population: int
    size: int
    answered: int
    errors: int | None = None
    errors_left: tuple[int, int] | None = None

    @property
    def rate(self) -> float | None:
        return None if self.errors is None or not self.size else self.errors / self.size

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of the error rate among the samples not drawn."""
        rest = max(self.population - self.size, 1)
        return self.errors_left and (self.errors_left[0] / rest, self.errors_left[1] / rest)

    def line(self) -> str:
        if not self.size:
            return f"{self.state}; none of its samples is in the project any more"
        if not (self.interval and self.errors_left):
            return f"{self.state}, {self.answered:,} of {self.size:,} answered"
        found = f"{self.errors:,} wrong of {self.size:,} drawn ({self.rate:.1%})"
        if self.size == self.population:
            return f"{found}; none was left undrawn"
        (low, high), (fewest, most) = self.interval, self.errors_left
        return (
            f"{found}; 95% interval {low:.1%} to {high:.1%}, "
            f"or {fewest:,} to {most:,} errors among the other {self.population - self.size:,}"
        )


def draw(population: Sequence[str], size: int, seed: int) -> list[str]:
    """A simple random sample without replacement, whatever the order of the population."""
    return Random(seed).sample(sorted(population), size)


@lru_cache(256)
def errors_left(population: int, size: int, errors: int) -> tuple[int, int]:
    """The exact 95% interval for the number of errors among those not drawn, from the hypergeometric tails."""

    def chance(left: int, found: range) -> float:
        wrong = errors + left
        possible = (k for k in found if k <= wrong and size - k <= population - wrong)
        ways = _log_choose(population, size)
        return sum(exp(_log_choose(wrong, k) + _log_choose(population - wrong, size - k) - ways) for k in possible)

    counts = range(population - size + 1)
    fewest = bisect_left(counts, True, key=lambda left: 1 - chance(left, range(errors)) >= _TAIL)
    most = bisect_left(counts, True, key=lambda left: chance(left, range(errors + 1)) < _TAIL) - 1
    return fewest, most


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def best_case(population: int, size: int) -> AuditReport:
    """The result of an audit that finds no error."""
    return AuditReport("", "", "finished", population, size, size, 0, errors_left(population, size, 0))


def report_audit(project: Project, audit: Audit) -> AuditReport:
    """An audit's figures, for the samples that are still in the project.

    An error stays counted if its sample went because someone then mended the object, or mending what an audit found
    would make the rest look clean.
    """
    state, unchanged = audit.state, unchanged_since_audit(project, audit.action.id)
    errors = {
        each
        for each, answer in audit.answers.items()
        if answer.label != audit.drawn[each] and (each in audit.current or answer.recording in unchanged)
    }
    mended = sum(each not in audit.current for each in errors) if state == "finished" else 0
    answered = mended + sum(each in audit.current for each in audit.answers)
    size = answered if state == "finished" else sum(each in audit.current for each in audit.drawn)
    population = mended + sum(each in audit.current for each in audit.population)
    facts = (audit.action.reviewer, audit.action.at, state, population, size, answered)
    if state != "finished" or not size:
        return AuditReport(*facts)
    return AuditReport(*facts, len(errors), errors_left(population, size, len(errors)))
