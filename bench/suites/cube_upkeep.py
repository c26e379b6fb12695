"""What a cube costs: building it, refreshing it, storing it and writing to its source."""

import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from tempfile import NamedTemporaryFile

from bench.cubes import CHANGE_LAST_DAY, CUBE, create_cube
from bench.engines import Extension, Lab
from bench.model import Case, Engine, Query, Rows, Suite, Target
from bench.sessions import BOTH_CORES, Loaded, Variant, unless_exists

COPIED_ROWS = 500_000
INSERTS = 2000
TOTALS = "SELECT count(DISTINCT user_id), count(DISTINCT device_id), sum(amount) FROM events"

FROM_ROWS = """rb_build_agg(user_id::integer) AS users, rb_build_agg(devices.id) AS devices,
    count(*) AS events, sum(amount) AS sales, min(amount) AS least, max(amount) AS most
    FROM events JOIN by_hand.devices USING (device_id)"""
FROM_CELLS = """rb_or_agg(users) AS users, rb_or_agg(devices) AS devices, sum(events) AS events,
    sum(sales) AS sales, min(least) AS least, max(most) AS most FROM by_hand.cuboid_{}"""


@dataclass(frozen=True)
class ByHand(Query):
    """Builds the cuboids that `planner` has, each from its smallest parent."""

    planner: Engine | None = None

    def run(self, rows: int) -> tuple[float, Rows]:
        assert self.planner
        listed = self.planner.fetch(
            "SELECT cuboid FROM tally.cuboids WHERE cube = 'events_cube'::regclass"
            " ORDER BY rows DESC, cardinality(cuboid) DESC"
        )
        cuboids = [{"day", *cuboid} for (cuboid,) in listed]
        self.engine.configure(self.settings)
        self.engine.fetch("CREATE SCHEMA by_hand; CHECKPOINT")
        try:
            start = time.perf_counter()
            self._build(cuboids)
            cost = (time.perf_counter() - start) * 1000
            return cost, self.engine.fetch(
                "SELECT rb_or_cardinality_agg(users), rb_or_cardinality_agg(devices), sum(sales)"
                f" FROM by_hand.cuboid_{len(cuboids) - 1}"
            )
        finally:
            self.engine.fetch("DROP SCHEMA by_hand CASCADE")

    def _build(self, cuboids: list[set[str]]) -> None:
        self.engine.fetch("""
            CREATE TABLE by_hand.devices AS
            SELECT device_id, (row_number() OVER ())::integer AS id FROM events GROUP BY device_id;
            ANALYZE by_hand.devices""")
        for number, cuboid in enumerate(cuboids):
            parents = [earlier for earlier in range(number) if cuboid <= cuboids[earlier]]
            measures = FROM_CELLS.format(parents[-1]) if parents else FROM_ROWS
            keys, table = ", ".join(sorted(cuboid)), f"by_hand.cuboid_{number}"
            self.engine.fetch(
                f"CREATE TABLE {table} AS SELECT {keys}, {measures} GROUP BY {keys};"
                f"ANALYZE {table} ({keys})"
            )


@dataclass(frozen=True)
class Megabytes(Query):
    def run(self, rows: int) -> tuple[float, Rows]:
        return int(self.engine.fetch(self.sql)[0][0]) / 2**20, []


@dataclass(frozen=True)
class SingleRows(Query):
    """pgbench, with one statement in each transaction."""

    protocol: str = "simple"

    def run(self, rows: int) -> tuple[float, Rows]:
        ((database,),) = self.engine.fetch("SELECT current_database()")
        with NamedTemporaryFile("w", suffix=".sql") as script:
            print(self.sql, file=script, flush=True)
            options = [f"--transactions={INSERTS}", f"--protocol={self.protocol}", "--no-vacuum"]
            target = f"dbname={database} options='-c synchronous_commit=off'"
            command = ["pgbench", *options, f"--file={script.name}", target]
            printed = subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)
        (rate,) = re.findall(r"^tps = ([\d.]+)", printed, re.MULTILINE)
        return 1000 * INSERTS / float(rate), []


def suites(lab: Lab) -> Iterator[Suite]:
    cubed = Loaded(lab, "cube", CUBE)
    create = create_cube("events_cube", "events")
    drop = ("CALL tally.drop_cube('events_cube')", "VACUUM tally.cube_pages", "CHECKPOINT")

    roaring = Extension(lab, lab.roaring.name, "roaringbitmap")
    by_hand = ByHand(roaring, "-- by hand", settings=BOTH_CORES, takes_minutes=True, planner=cubed)
    cases = [Case("all cuboids", Query(cubed, create, check=TOTALS, before=drop), (by_hand,))]
    yield Suite(
        "cube-build",
        "`create_cube`, beside the same cuboids by hand",
        cases,
        [Target(roaring.name, each=4)],
    )

    full = Query(Variant(cubed, "the full build"), create, before=drop)
    cases = [
        Case(
            "one day of 30", Query(cubed, CUBE[-1], before=(CHANGE_LAST_DAY, "CHECKPOINT")), (full,)
        )
    ]
    yield Suite(
        "cube-refresh",
        "`refresh_cube` of one day in 30",
        cases,
        [Target(full.engine.name, each=10)],
    )

    size = "SELECT {} FROM tally.cubes WHERE cube = 'events_cube'::regclass"
    source = Megabytes(Variant(cubed, "the source"), size.format("source_bytes"))
    cases = [Case("default budget", Megabytes(cubed, size.format("bytes")), (source,))]
    targets = [Target(source.engine.name, within=2)]
    yield Suite("cube-size", "A cube's storage", cases, targets, unit="MB")

    file = "bench_rows.csv"
    tables = f"""DROP TABLE IF EXISTS watched, unwatched;
                 CREATE TABLE watched (LIKE events);
                 CREATE TABLE unwatched (LIKE events);
                 {create_cube("watched_cube", "watched")}"""
    export = f"""DO $$ BEGIN
        EXECUTE format('COPY (TABLE events LIMIT {COPIED_ROWS}) TO %L',
                       current_setting('data_directory') || '/{file}');
    END $$"""
    writer = Loaded(lab, "cube", (unless_exists("watched_cube", tables), export))
    no_cube = Variant(writer, "no cube")
    insert = """INSERT INTO {} VALUES ('2026-03-30', '2026-03-30 12:00Z', 7, 'device', 'province 1',
                                       'city 1', 'app', 'ios', 3, true, 9.99)"""

    def copy(engine: Engine, table: str) -> Query:
        return Query(
            engine, f"COPY {table} FROM '{file}'", before=(f"TRUNCATE {table}", "CHECKPOINT")
        )

    def inserts(protocol: str) -> Case:
        ours = SingleRows(writer, insert.format("watched"), protocol=protocol)
        peer = SingleRows(no_cube, insert.format("unwatched"), protocol=protocol)
        return Case(f"{INSERTS:,} INSERTs, {protocol}", ours, (peer,), least_repeats=40)

    name = f"COPY of {COPIED_ROWS:,} rows"
    cases = [Case(name, copy(writer, "watched"), (copy(no_cube, "unwatched"),), least_repeats=5)]
    cases += [inserts("simple"), inserts("prepared")]
    yield Suite(
        "cube-writes",
        "`COPY` and `INSERT` into a cube's source",
        cases,
        [Target(no_cube.name, within=1.2)],
        has_fixed_size=True,
    )
