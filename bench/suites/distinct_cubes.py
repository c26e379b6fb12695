"""count(DISTINCT) over all the events, in cubes and in simple groups, on two cores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, product

from bench.engines import Lab
from bench.model import Case, Query, Suite, Target
from bench.sessions import PLAIN, Loaded, Variant
from bench.warehouses import ClickHouse, DuckDB

# A number for each value of a dimension. It is 0 for a subtotal, whether an engine shows that as
# NULL or, like ClickHouse, as the type's default.
WEIGHTS = {
    "day": "CASE WHEN day > '2026-03-10' THEN 1 ELSE 0 END",
    "province": "3 * coalesce(length(province), 0)",
    "city": "5 * coalesce(length(city), 0)",
    "channel": "7 * coalesce(length(channel), 0)",
    "platform": "11 * coalesce(length(platform), 0)",
    "is_new": "CASE WHEN is_new THEN 13 ELSE 0 END",
}


@dataclass(frozen=True)
class Grouping:
    rollups: tuple[tuple[str, ...], ...] = ()
    cube: tuple[str, ...] = ()
    always: tuple[str, ...] = ()

    @property
    def dimensions(self) -> list[str]:
        return [*(name for rollup in self.rollups for name in rollup), *self.cube, *self.always]

    @property
    def clause(self) -> str:
        parts = [f"ROLLUP({', '.join(rollup)})" for rollup in self.rollups]
        parts += [f"CUBE({', '.join(self.cube)})"] if self.cube else []
        return ", ".join([*parts, *self.always])

    @property
    def spelled_out(self) -> str:
        """The same sets for ClickHouse, which cannot combine ROLLUP and CUBE."""
        if not self.cube:
            return self.clause
        choices = [[rollup[:size] for size in range(len(rollup) + 1)] for rollup in self.rollups]
        sizes = range(len(self.cube) + 1)
        choices.append([subset for size in sizes for subset in combinations(self.cube, size)])
        sets = (", ".join(sum(parts, self.always)) for parts in product(*choices))
        return f"GROUPING SETS ({', '.join(f'({names})' for names in sets)})"

    def cells(self, aggregate: str, clause: str | None = None) -> str:
        columns = ", ".join([*self.dimensions, f"{aggregate} AS n"])
        group_by = f" GROUP BY {clause or self.clause}" if self.dimensions else ""
        return f"SELECT {columns} FROM events{group_by}"

    def checksum(self, cells: str) -> str:
        """Reduces the cells to one row, which depends on every dimension and count of each."""
        weight = " + ".join(["1", *(WEIGHTS[name] for name in self.dimensions)])
        return f"SELECT count(*), sum(n), sum(n * ({weight})) FROM ({cells}) AS cells"

    def counting(self, column: str) -> str:
        return self.checksum(self.cells(f"count(DISTINCT {column})"))


S12 = Grouping((("province", "city"),), ("channel", "platform"), ("is_new",))
S24 = Grouping((("province", "city"),), ("channel", "platform", "is_new"))
S48 = replace(S24, rollups=(("day",), *S24.rollups))
SIMPLE = {"in total": Grouping(), "by day and province": Grouping(always=("day", "province"))}


def suites(lab: Lab) -> Iterator[Suite]:
    tally = Loaded(lab)
    plain = Variant(tally, "PostgreSQL", PLAIN)
    duckdb, clickhouse = DuckDB(lab), ClickHouse(lab)

    def case(name: str, grouping: Grouping, column: str, *baselines: Query) -> Case:
        sql = grouping.counting(column)
        uniq_exact = grouping.cells(f"uniqExact({column})", grouping.spelled_out)
        peers = (
            Query(clickhouse, grouping.checksum(uniq_exact)),
            Query(duckdb, sql),
            Query(plain, sql, takes_minutes=bool(grouping.cube)),
        )
        return Case(name, Query(tally, sql), (*baselines, *peers))

    cubes = [
        case("S24 on user_id", S24, "user_id"),
        case("S48 on user_id", S48, "user_id"),
        case("S24 on device_id", S24, "device_id"),
    ]
    targets = [Target(clickhouse.name, each=8), Target(duckdb.name, each=15)]
    yield Suite("distinct-cubes", "`count(DISTINCT)` under 24 and 48 grouping sets", cubes, targets)

    floor = Variant(tally, "the floor", PLAIN)
    for column, within in (("user_id", 1.5), ("device_id", 2)):
        cases = []
        for name, grouping in SIMPLE.items():
            counting = grouping.checksum(grouping.cells(f"count({column})"))
            cases.append(case(name, grouping, column, Query(floor, counting, same_answer=False)))
        title = f"`count(DISTINCT {column})`, in total and grouped"
        yield Suite(f"distinct-{column}", title, cases, [Target(floor.name, within=within)])

    yield variations(tally)


def variations(tally: Loaded) -> Suite:
    """S24 beside our own time for something close to it."""
    s24 = S24.counting("user_id")
    as_sql, twelve, roomy = (Variant(tally, name) for name in ("as GROUP BY", "12 sets", "256MB"))

    cube_tag = f"cube_tag('events', 'user_id', '{S24.clause}')"
    fields = "province text, city text, channel text, platform text, is_new boolean"
    unpacked = f"SELECT d.*, distinct_count AS n FROM {cube_tag}, jsonb_to_record(dims) d({fields})"
    through_function = Query(
        tally,
        f"SELECT count(*), sum(distinct_count) FROM {cube_tag}",
        check=S24.checksum(unpacked),
    )
    cells = S24.cells("count(DISTINCT user_id)")
    through_sql = Query(as_sql, f"SELECT count(*), sum(n) FROM ({cells}) AS cells", check=s24)

    fewer_sets = Query(twelve, S12.counting("user_id"), same_answer=False)
    cramped = Query(tally, s24, settings=(("work_mem", "4MB"),))
    cases = [
        Case("through cube_tag", through_function, (through_sql,)),
        Case("24 sets", Query(tally, s24), (fewer_sets,)),
        Case("work_mem = 4MB", cramped, (Query(roomy, s24),)),
    ]
    limits = ((as_sql, 1.2), (twelve, 1.3), (roomy, 2.5))
    targets = [Target(baseline.name, within=within) for baseline, within in limits]
    return Suite(
        "distinct-variations", "24 sets by `cube_tag`, as they are, and in 4MB", cases, targets
    )
