"""The statements of BI tools, answered from the cube that plans itself."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.cubes import CHANGE_LAST_DAY, CUBE, LAST_DAY
from bench.engines import WORKLOAD, Lab
from bench.model import Case, Portable, Query, Rows, Suite, Table, Target
from bench.sessions import PLAIN, WITHOUT_CUBES, Loaded, Variant, unless_exists
from bench.warehouses import DuckDB

STATEMENTS = dict(
    re.findall(
        r"^-- (\w+) \| cube \|[^\n]*\n(.*?);$",
        (WORKLOAD / "dashboards.sql").read_text(),
        re.MULTILINE | re.DOTALL,
    )
)
# DuckDB has no to_char, and no to_date or to_timestamp with a format. Its plain NUMERIC has
# three decimals, which gives another answer.
NOT_IN_DUCKDB = re.compile(r"TO_(CHAR|DATE|TIMESTAMP)\(|MAKE_INTERVAL|AS NUMERIC\)")

BITS = [f"d{n}" for n in range(10)]
WIDE_CUBE = unless_exists(
    "wide_cube",
    f"""DROP TABLE IF EXISTS wide;
        CREATE TABLE wide AS
        SELECT ts, user_id, {", ".join(f"user_id >> {n} & 1 AS {d}" for n, d in enumerate(BITS))}
        FROM events WHERE category = 9;
        CALL tally.create_cube('wide_cube', 'wide', ARRAY{BITS}, ARRAY['count(DISTINCT user_id)'],
            segment_by => 'ts', max_dimensions => 10, storage_budget => 1000)""",
)


@dataclass(frozen=True)
class Allowance(Portable):
    """Costs the statement on the fresh cube, and one and a half times `day_alone`."""

    day_alone: Query | None = None

    def run(self, rows: int) -> tuple[float, Rows]:
        assert self.day_alone
        self.day_alone.engine.load(())
        cost, answer = super().run(rows)
        return cost + 1.5 * self.day_alone.run(rows)[0], answer


@dataclass(frozen=True)
class Planning(Query):
    """Costs the time that the server reports for planning."""

    def cost(self, sql: str) -> tuple[float, Rows]:
        explained = self.engine.fetch(f"EXPLAIN (SUMMARY, FORMAT JSON) {sql}")
        return float(explained[0][0][0]["Planning Time"]), []


class DuckDBInUTC(DuckDB):
    """With the lookup table, and under the names that the statements use."""

    def load(self, tables: Sequence[Table]) -> None:
        super().load(tables)
        self.fetch("""
            SET TimeZone = 'UTC';
            CREATE SCHEMA IF NOT EXISTS public;
            CREATE VIEW IF NOT EXISTS public.events AS FROM main.events;
            CREATE TABLE IF NOT EXISTS public.categories AS
            SELECT n::integer AS category, 'category ' || n AS name,
                   'industry ' || n % 12 AS industry
            FROM range(200) AS numbers (n)""")


def suites(lab: Lab) -> Iterator[Suite]:
    cubed, duckdb = Loaded(lab, "cube", (*CUBE, WIDE_CUBE)), DuckDBInUTC(lab)
    plain, without = Variant(cubed, "PostgreSQL"), Variant(cubed, "cubes off")

    def dashboard(name: str, sql: str) -> Case:
        peers = [Portable(plain, sql, settings=PLAIN), Portable(without, sql, (), WITHOUT_CUBES)]
        peers += [] if NOT_IN_DUCKDB.search(sql) else [Portable(duckdb, sql)]
        return Case(name, Portable(cubed, sql), tuple(peers))

    cases = [dashboard(name, sql) for name, sql in STATEMENTS.items()]
    targets = [Target(plain.name, 100), Target(duckdb.name, 10), Target(without.name, each=1)]
    yield Suite("cube-dashboards", "30 statements of BI tools, from a cube", cases, targets)

    only_last_day = unless_exists(
        "events_ts",
        f"""CREATE TABLE last_day AS SELECT * FROM events WHERE {LAST_DAY};
            DROP TABLE events;
            ALTER TABLE last_day RENAME TO events;
            CREATE INDEX events_ts ON events (ts)""",
    )
    last_day = Loaded(lab, "last_day", (only_last_day, "VACUUM ANALYZE events"))
    allowed = Variant(cubed, "fresh + 1.5 x that day")

    def stale(name: str, sql: str) -> Case:
        day_alone = Query(last_day, sql, settings=PLAIN)
        peer = Allowance(allowed, sql, before=CUBE[-1:], day_alone=day_alone)
        return Case(name, Portable(cubed, sql, before=(CHANGE_LAST_DAY,)), (peer,))

    cases = [stale(name, sql) for name, sql in STATEMENTS.items()]
    yield Suite(
        "cube-stale", "The same with the newest day stale", cases, [Target(allowed.name, each=1)]
    )

    def planning(name: str, sql: str) -> Case:
        peer = Planning(without, sql, settings=WITHOUT_CUBES)
        return Case(name, Planning(cubed, sql), (peer,), least_repeats=30)

    cases = [planning(name, STATEMENTS[name]) for name in ("daily_users", "shared_cte_ratio")]
    cases += [
        planning("no cube", "SELECT industry, count(*) FROM categories GROUP BY 1"),
        planning("1,023 cuboids", "SELECT d7, count(DISTINCT user_id) FROM wide GROUP BY 1"),
    ]
    yield Suite(
        "cube-planning",
        "Planning them, and with no cube or 1,023 cuboids",
        cases,
        [Target(without.name, cost_under=1)],
    )
