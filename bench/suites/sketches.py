"""The aggregates that count without a special plan: approx_count_distinct, sketches and uniq."""

from collections.abc import Iterator
from dataclasses import dataclass

from bench.engines import Extension, Lab
from bench.model import Case, Query, Rows, Suite, Table, Target
from bench.sessions import PLAIN, Variant

BITS = 17
HLL_HASHES = {"user_id": "hll_hash_bigint", "device_id": "hll_hash_text"}


@dataclass(frozen=True)
class Estimate(Query):
    """Its answer is whether it lies within 3% of the exact one, so that two estimates can agree."""

    exact: str = ""

    def run(self, rows: int) -> tuple[float, Rows]:
        if self.exact not in EXACT_SUMS:
            self.engine.configure(())
            [(EXACT_SUMS[self.exact],)] = self.engine.fetch(self.exact)
        cost, [(estimate,)] = super().run(rows)
        return cost, [(abs(float(estimate) / float(EXACT_SUMS[self.exact]) - 1) < 0.03,)]


EXACT_SUMS: dict[str, float] = {}


def summed(aggregate: str, table: str, columns: str) -> str:
    grouping = f"GROUP BY {columns}" if columns else ""
    return f"SELECT sum(n) FROM (SELECT {aggregate} FROM {table} {grouping}) AS counts(n)"


def title(columns: str) -> str:
    return f"by {columns}" if columns else "in total"


def hll_of(column: str) -> str:
    return f"hll_add_agg({HLL_HASHES[column]}({column}), {BITS})"


def suites(lab: Lab) -> Iterator[Suite]:
    hll = Extension(lab, "postgresql-hll", "hll")
    floor, plain = (Variant(lab.tally, name, PLAIN) for name in ("the floor", "PostgreSQL"))

    def counting(column: str, columns: str) -> Query:
        sql = summed(f"count({column})", "events", columns)
        return Query(floor, sql, same_answer=False)

    def exact(column: str, columns: str) -> str:
        return summed(f"uniq({column})", "events", columns)

    def estimating(column: str, columns: str) -> Case:
        ours = summed(f"approx_count_distinct({column}, {BITS})", "events", columns)
        theirs = summed(f"hll_cardinality({hll_of(column)})", "events", columns)
        return Case(
            f"{column} {title(columns)}",
            Estimate(lab.tally, ours, exact=exact(column, columns)),
            (counting(column, columns), Estimate(hll, theirs, exact=exact(column, columns))),
        )

    def merging(cells: str, columns: str) -> Case:
        name = "sketches_by_" + cells.replace(", ", "_")

        def query(engine: Extension, build: str, merge: str) -> Query:
            table = Table(name, f"SELECT {cells}, {build} AS users FROM events GROUP BY {cells}")
            return Estimate(
                engine, summed(merge, name, columns), (table,), exact=exact("user_id", columns)
            )

        build = f"tally.sketch_build_agg(user_id, {BITS})"
        return Case(
            f"one for each {cells}, {title(columns)}",
            query(lab.tally, build, "tally.sketch_cardinality(tally.sketch_or_agg(users))"),
            (query(hll, hll_of("user_id"), "hll_cardinality(hll_union_agg(users))"),),
        )

    def counting_exactly(column: str, columns: str) -> Case:
        sorting = summed(f"count(DISTINCT {column})", "events", columns)
        return Case(
            f"{column} {title(columns)}",
            Query(lab.tally, exact(column, columns)),
            (counting(column, columns), Query(plain, sorting)),
        )

    near_floor = Target(floor.name, within=1.25)
    yield Suite(
        "approx",
        "`approx_count_distinct` in total",
        [estimating(column, "") for column in HLL_HASHES],
        [near_floor, Target(hll.name)],
    )
    yield Suite(
        "approx-grouped",
        "`approx_count_distinct`, grouped",
        [estimating(column, "day, province") for column in HLL_HASHES],
        [near_floor, Target(hll.name, each=3)],
    )
    yield Suite(
        "sketch-merge",
        "`sketch_or_agg` over stored sketches",
        [
            merging("day, province", ""),
            merging("day, province", "province"),
            merging("day, channel", ""),
            merging("day, city", "day"),
        ],
        [Target(hll.name, each=4)],
    )
    yield Suite(
        "uniq",
        "`uniq`, in total and grouped",
        [
            counting_exactly(column, columns)
            for column in HLL_HASHES
            for columns in ("", "day, province")
        ],
        [Target(floor.name), Target(plain.name, each=2)],
    )
