"""Ways to use a database with pg_tally: under other settings, and after some set-up."""

from collections.abc import Sequence

from bench.engines import Extension, Lab
from bench.model import Engine, Rows, Table

Settings = tuple[tuple[str, str], ...]

BOTH_CORES: Settings = (("max_parallel_workers_per_gather", "1"),)
WITHOUT_CUBES: Settings = (("tally.use_cubes", "off"),)
PLAIN: Settings = (*WITHOUT_CUBES, ("tally.accelerate", "off"))
DEFAULTS: Settings = (("work_mem", "4MB"), ("max_parallel_workers_per_gather", "2"), ("jit", "on"))
"""PostgreSQL's own, in place of the lab's."""


class Variant:
    """An engine under another name, with settings of its own.

    It keeps the engine's connection. Two backends can differ by a third on the same plan, which
    would drown the close targets.
    """

    def __init__(self, engine: Engine, name: str, settings: Settings = ()) -> None:
        self.name = name
        self._engine = engine
        self._settings = settings

    @property
    def installed(self) -> bool:
        return self._engine.installed

    def load(self, tables: Sequence[Table]) -> None:
        self._engine.load(tables)

    def configure(self, settings: Sequence[tuple[str, str]]) -> None:
        self._engine.configure([*self._settings, *settings])

    def fetch(self, sql: str) -> Rows:
        return self._engine.fetch(sql)


class Loaded(Extension):
    """A session that has loaded the library and run some statements. A query gets both cores."""

    def __init__(self, lab: Lab, copy: str = "pg_tally", statements: Sequence[str] = ()) -> None:
        super().__init__(lab, "pg_tally", "pg_tally", copy)
        self._statements = ["LOAD 'pg_tally'", *statements]

    def load(self, tables: Sequence[Table]) -> None:
        super().load(tables)
        self.configure(())
        while self._statements:
            self.fetch(self._statements.pop(0))

    def configure(self, settings: Sequence[tuple[str, str]]) -> None:
        super().configure([*BOTH_CORES, *settings])


def unless_exists(relation: str, statements: str) -> str:
    return f"DO $$ BEGIN IF to_regclass('{relation}') IS NULL THEN {statements}; END IF; END $$"


def summed(counts: str) -> str:
    """Reduces a query's one column of counts to a row that both sides must agree on."""
    return f"SELECT count(*), sum(n) FROM ({counts}) AS counts(n)"
