"""What a suite declares (cases, queries, tables, targets) and what running it yields."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Protocol

Rows = list[tuple[Any, ...]]

ROW_LIMIT = "$rows"
"""Stands for a number of rows in the SQL of a case that has a `Sizing`."""


@dataclass(frozen=True)
class Table:
    """A table that an engine builds once and keeps between runs."""

    name: str
    query: str
    sources: tuple["Table", ...] = ()
    uses_extension: bool = True
    indexes: tuple[str, ...] = ()
    """The columns of each B-tree index."""


class Engine(Protocol):
    """pg_tally or a peer, with its own copy of the events."""

    name: str

    @property
    def installed(self) -> bool: ...

    def load(self, tables: Sequence[Table]) -> None: ...

    def configure(self, settings: Sequence[tuple[str, str]]) -> None: ...

    def fetch(self, sql: str) -> Rows: ...


@dataclass(frozen=True)
class Query:
    """One engine's way to do a case's work."""

    engine: Engine
    sql: str
    tables: tuple[Table, ...] = ()
    settings: tuple[tuple[str, str], ...] = ()
    check: str | None = None
    """Untimed SQL that gives the answer to compare, where `sql` throws its results away."""
    warm_up: str | None = None
    """Untimed SQL that reads the same rows, so that even a single run finds them cached."""
    same_answer: bool = True
    """False for a baseline that does other work than the case."""
    takes_minutes: bool = False
    """Such a peer runs only when asked for."""

    before: tuple[str, ...] = ()
    """Untimed statements that set the stage for each run."""
    result: str | None = None
    """Untimed SQL that adds to the answer of each run."""
    after: tuple[str, ...] = ()

    def run(self, rows: int) -> tuple[float, Rows]:
        """Returns the cost and the answer."""
        self.engine.configure(self.settings)
        for statement in self.before:
            self.engine.fetch(statement)
        cost, answer = self.cost(self.sql.replace(ROW_LIMIT, str(rows)))
        if self.result:
            answer += self.engine.fetch(self.result)
        for statement in self.after:
            self.engine.fetch(statement)
        return cost, answer

    def cost(self, sql: str) -> tuple[float, Rows]:
        """In milliseconds, unless a subclass says otherwise."""
        start = time.perf_counter()
        answer = self.engine.fetch(sql)
        return (time.perf_counter() - start) * 1000, answer


@dataclass(frozen=True)
class Portable(Query):
    """Engines differ in the types of their results, and in how they round a quotient."""

    def cost(self, sql: str) -> tuple[float, Rows]:
        cost, answer = super().cost(sql)
        return cost, [tuple(map(comparable, row)) for row in answer]


def comparable(value: Any) -> Any:  # noqa: ANN401
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    if isinstance(value, date):
        return comparable(datetime(value.year, value.month, value.day, tzinfo=UTC))
    return round(float(value), 4) if isinstance(value, Decimal | float) else value


@dataclass(frozen=True)
class Sizing:
    """Grows a case until its fastest query takes `enough_ms` or its slowest `cap_ms`."""

    first_rows: int
    most_rows: int
    enough_ms: float = 15
    cap_ms: float = 120
    exponent: int = 1
    """The slowest query's time may grow with this power of the rows."""


@dataclass(frozen=True)
class Case:
    name: str
    ours: Query
    peers: tuple[Query, ...]
    floor: Query | None = None
    sizing: Sizing | None = None
    group: str | None = None
    """Cases of one group share a line in the report."""
    least_repeats: int = 1

    @property
    def queries(self) -> list[Query]:
        return [self.ours, *self.peers, *([self.floor] if self.floor else [])]


@dataclass(frozen=True)
class Target:
    """Bounds on the ratios to one peer (its cost over ours), and on our own cost."""

    peer: str
    mean: float | None = None
    each: float | None = None
    cost_under: float | None = None
    within: float | None = None
    """How many times the peer's cost ours may be, in each case."""


@dataclass(frozen=True)
class Suite:
    name: str
    title: str
    cases: Sequence[Case]
    targets: Sequence[Target]
    unit: str = "ms"
    has_fixed_size: bool = False
    """Whether it does about the same work whatever `--rows` says."""
    above_floor: bool = False
    """Whether ratios compare what is left once the floor is taken off both sides."""


@dataclass(frozen=True)
class Result:
    """The best costs of one case beside one peer; `theirs` is None if that peer is missing."""

    case: Case
    peer: str
    ours: float
    theirs: float | None
    floor: float | None
