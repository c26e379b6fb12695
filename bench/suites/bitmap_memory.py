"""The memory that a hash aggregate needs for each group of a few ids."""

from collections.abc import Iterator

from bench.bitmaps import WIDTHS, Width, counting_floor, versus
from bench.engines import Lab
from bench.model import Case, Query, Rows, Suite, Table, Target

GROUPS = 500_000
IDS_IN_A_GROUP = 4


class MemoryPerGroup(Query):
    """Costs a query in bytes of its hash table's peak memory, as EXPLAIN reports it."""

    def run(self, rows: int) -> tuple[float, Rows]:
        self.engine.configure(self.settings)
        [([explained],)] = self.engine.fetch(
            f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {self.sql}"
        )
        [grouping] = explained["Plan"]["Plans"]
        if grouping["HashAgg Batches"] != 1:
            raise RuntimeError("the hash table spilled, so its peak says nothing about a group")
        return grouping["Peak Memory Usage"] * 1024 / GROUPS, [(grouping["Actual Rows"],)]


def suites(lab: Lab) -> Iterator[Suite]:
    yield Suite(
        "memory",
        f"Memory for a group of {IDS_IN_A_GROUP} ids",
        [case for width in WIDTHS for case in cases(lab, width)],
        [Target(lab.roaring.name, cost_under=200)],
        unit="bytes",
        above_floor=True,
        has_fixed_size=True,
    )


def cases(lab: Lab, width: Width) -> Iterator[Case]:
    table = Table(
        f"groups{width.bits}",
        f"""SELECT n % {GROUPS} AS k, id, {width.rb}_build(ARRAY[id]) AS bitmap
            FROM generate_series(1, {GROUPS * IDS_IN_A_GROUP}) AS n,
                 CAST(hashint4extended(n, {lab.seed}) & 2097151 AS {width.element}) AS id""",
    )
    settings = (
        ("work_mem", "4GB"),
        ("enable_sort", "off"),
        ("max_parallel_workers_per_gather", "0"),
    )
    source = f"{table.name} GROUP BY k"
    for aggregate, column in (("build_agg", "id"), ("or_agg", "bitmap")):
        sql = width.total(f"SELECT {width.rb}_{aggregate}({column}) FROM {source}")
        yield versus(
            lab,
            f"{width.bits} {aggregate}",
            MemoryPerGroup(lab.tally, sql, (table,), settings, check=sql),
            floor=counting_floor(column, source),
        )
