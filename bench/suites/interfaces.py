"""The same queries as other clients send them: from a new psql, and as prepared statements."""

import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass

from bench.cubes import CUBE
from bench.engines import Lab
from bench.model import Case, Query, Rows, Suite, Target
from bench.sessions import BOTH_CORES, PLAIN, WITHOUT_CUBES, Loaded, Settings, Variant, summed

USERS = "SELECT count(DISTINCT user_id) FROM events WHERE ts >= {0} AND ts < {1}"
QUERIES = {
    "one group": USERS,
    "by day": f"{USERS} GROUP BY date_trunc('day', ts)",
    "one channel, by province": f"{USERS} AND channel = {{2}} GROUP BY province",
}
ARGUMENTS = ("'2026-03-24Z'", "'2026-03-31Z'", "'web'")

# After this many runs PostgreSQL may settle on one plan for all values.
RUNS_BEFORE_GENERIC_PLAN = 5


@dataclass(frozen=True)
class InNewPsql(Query):
    """Costs all of `psql -c`: connecting, loading the library and filling the session's caches."""

    database: str = ""
    preload: str = ""

    def cost(self, sql: str) -> tuple[float, Rows]:
        settings = [*self.settings, ("session_preload_libraries", self.preload)]
        options = " ".join(f"-c {name}={value}" for name, value in settings)
        start = time.perf_counter()
        printed = subprocess.check_output(
            ["psql", "-XAtc", sql, self.database], env=os.environ | {"PGOPTIONS": options}
        )
        return (time.perf_counter() - start) * 1000, [(printed,)]

    def run(self, rows: int) -> tuple[float, Rows]:
        return self.cost(self.sql)


def suites(lab: Lab) -> Iterator[Suite]:
    tally = Loaded(lab, "cube", CUBE)
    plain = Variant(tally, "PostgreSQL", PLAIN)
    database, lab_settings = lab.name_for("cube"), (*lab.settings.items(), *BOTH_CORES)

    def in_psql(name: str, sql: str, settings: Settings) -> Case:
        sql = summed(sql.format(*ARGUMENTS))
        ours = InNewPsql(
            tally, sql, settings=(*lab_settings, *settings), database=database, preload="pg_tally"
        )
        return Case(name, ours, (InNewPsql(plain, sql, (), lab_settings, database=database),))

    def prepared(name: str, sql: str, settings: Settings) -> Case:
        body = summed(sql.format("$1", "$2", "$3"))
        execute = f"EXECUTE chart({', '.join(ARGUMENTS)})"
        prepare = f"PREPARE chart(timestamptz, timestamptz, text) AS {body}"
        before = (prepare, *[f"EXPLAIN {execute}"] * (RUNS_BEFORE_GENERIC_PLAN + 1))
        ours, theirs = (
            Query(engine, execute, (), settings, before=before, after=("DEALLOCATE chart",))
            for engine in (tally, plain)
        )
        return Case(name, ours, (theirs,))

    for name, title, case in (
        ("psql", "A week's users, in a new `psql`", in_psql),
        ("prepared", "A week's users, by a prepared statement", prepared),
    ):
        for suite, words, settings in (
            (name, title, WITHOUT_CUBES),
            (f"{name}-cube", "The same from a cube", ()),
        ):
            cases = [case(query, sql, settings) for query, sql in QUERIES.items()]
            yield Suite(suite, words, cases, [Target(plain.name, each=1)])
