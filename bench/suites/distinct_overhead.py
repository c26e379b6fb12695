"""Work that PostgreSQL already does well, which loading the library must not slow down."""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from bench.engines import Lab
from bench.model import Case, Query, Rows, Suite, Table, Target
from bench.sessions import PLAIN, Loaded, Variant, summed

# Short runs are noisy, and these targets are close.
REPEATS = 40
TRANSACTIONS = 2000

SIX_DAYS = "SELECT ts, user_id, device_id, province, category FROM events WHERE day < '2026-03-07'"
UNSORTED = Table("six_days", SIX_DAYS, uses_extension=False)
INDEXED = Table(
    "six_days_by_user",
    f"{SIX_DAYS} ORDER BY user_id",
    uses_extension=False,
    indexes=("user_id, category",),
)


def first_events(count: int) -> Table:
    query = f"SELECT * FROM events ORDER BY ts LIMIT {count}"
    return Table(f"first_{count}_events", query, uses_extension=False)


@dataclass(frozen=True)
class SelectOnly(Query):
    """`pgbench -S`. The cost leaves out connecting, and so loading the library."""

    lab: Lab | None = None
    preload: str = ""

    def run(self, rows: int) -> tuple[float, Rows]:
        if self.engine.fetch("SELECT to_regclass('pgbench_accounts_pkey')") == [(None,)]:
            self._pgbench("--initialize", "--scale=10")
        printed = self._pgbench("--select-only", "--no-vacuum", f"--transactions={TRANSACTIONS}")
        (rate,) = re.findall(r"^tps = ([\d.]+)", printed, re.MULTILINE)
        return 1000 * TRANSACTIONS / float(rate), []

    def _pgbench(self, *options: str) -> str:
        assert self.lab
        command = ["pgbench", *options, self.lab.database_for("pg_tally")]
        variables = os.environ | {"PGOPTIONS": f"-c session_preload_libraries={self.preload}"}
        return subprocess.check_output(command, env=variables, text=True, stderr=subprocess.STDOUT)


def suites(lab: Lab) -> Iterator[Suite]:
    tally = Loaded(lab)
    plain = Variant(tally, "PostgreSQL", PLAIN)

    def case(name: str, table: Table, counts: str) -> Case:
        sql = summed(counts.format(table.name))
        ours, theirs = (Query(engine, sql, (table,)) for engine in (tally, plain))
        return Case(name, ours, (theirs,), least_repeats=REPEATS)

    users = "SELECT count(DISTINCT user_id) FROM {}"
    groupings = {"in total": "()", "by province": "province", "in a cube": "CUBE(channel, is_new)"}
    cases = [
        case(f"{count:,} rows {name}", first_events(count), f"{users} GROUP BY {clause}")
        for count in (10, 1000)
        for name, clause in groupings.items()
    ]
    by_user = "SELECT count(DISTINCT category) FROM {} GROUP BY user_id"
    each_user = """SELECT (SELECT count(DISTINCT category) FROM {} WHERE user_id = wanted)
                   FROM generate_series(1, 20000) AS wanted"""
    cases += [
        case("index-only, in total", INDEXED, users),
        case("index-only, by user", INDEXED, by_user),
        case("tiny groups, by user", UNSORTED, by_user),
        case("groups of one row", UNSORTED, f"{users} GROUP BY ts"),
        case("LIMIT with an index", INDEXED, f"{by_user} ORDER BY user_id LIMIT 10"),
        case("LIMIT without an index", UNSORTED, f"{by_user} ORDER BY user_id LIMIT 10"),
        case("rescanned subquery", INDEXED, each_user),
    ]
    title = "Tiny inputs, tiny groups, indexes and `LIMIT`"
    yield Suite(
        "distinct-overhead", title, cases, [Target(plain.name, within=1.1)], has_fixed_size=True
    )

    loaded = SelectOnly(tally, "-- pgbench -S", lab=lab, preload="pg_tally")
    unloaded = SelectOnly(plain, loaded.sql, lab=lab)
    pgbench = Case(
        f"pgbench -S, {TRANSACTIONS:,} times", loaded, (unloaded,), least_repeats=REPEATS
    )
    title = "`pgbench -S` with the library loaded"
    yield Suite(
        "distinct-none", title, [pgbench], [Target(plain.name, within=1.01)], has_fixed_size=True
    )
