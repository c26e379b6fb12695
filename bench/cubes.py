"""What the suites of cubes share: the events with an index on `ts`, and their cube."""

from collections.abc import Sequence

from bench.engines import Extension, Lab
from bench.model import Rows, Table

DIMENSIONS = ("day", "province", "city", "channel", "platform", "category", "is_new")
LAST_DAY = "ts >= '2026-03-30Z'"


def create_cube(name: str, source: str, options: str = "") -> str:
    return f"""
        CALL tally.create_cube('{name}', '{source}', ARRAY{list(DIMENSIONS)},
            ARRAY['count(DISTINCT user_id)', 'count(DISTINCT device_id)',
                  'count(*)', 'sum(amount)', 'min(amount)', 'max(amount)'],
            segment_by => 'ts', bucket => 'day', time_zone => 'UTC' {options})"""


def unless_exists(relation: str, statements: str) -> str:
    return f"DO $$ BEGIN IF to_regclass('{relation}') IS NULL THEN {statements}; END IF; END $$"


INDEX = "CREATE INDEX IF NOT EXISTS events_ts ON events (ts)"
CUBE = (
    INDEX,
    unless_exists("events_cube", create_cube("events_cube", "events")),
    "CALL tally.refresh_cube('events_cube')",
)
# One row is enough to make its whole segment stale.
CHANGE_LAST_DAY = "UPDATE events SET amount = amount WHERE ts = (SELECT max(ts) FROM events)"


class Prepared(Extension):
    """A database of its own that has run some statements, with two processes for a query."""

    def __init__(self, lab: Lab, copy: str, statements: Sequence[str]) -> None:
        super().__init__(lab, "pg_tally", "pg_tally", copy)
        self._statements = ["LOAD 'pg_tally'", *statements]

    def load(self, tables: Sequence[Table]) -> None:
        super().load(tables)
        self.configure(())
        while self._statements:
            self.fetch(self._statements.pop(0))

    def configure(self, settings: Sequence[tuple[str, str]]) -> None:
        super().configure([("max_parallel_workers_per_gather", "1"), *settings])


class Renamed:
    """An engine under another name, as a peer of itself."""

    def __init__(self, engine: Extension, name: str) -> None:
        self.name = name
        self._engine = engine

    @property
    def installed(self) -> bool:
        return self._engine.installed

    def load(self, tables: Sequence[Table]) -> None:
        self._engine.load(tables)

    def configure(self, settings: Sequence[tuple[str, str]]) -> None:
        self._engine.configure(settings)

    def fetch(self, sql: str) -> Rows:
        return self._engine.fetch(sql)
