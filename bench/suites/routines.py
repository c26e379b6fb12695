"""The routines that no other suite times, each beside the nearest plain SQL.

That SQL does other work, mostly less, so it is a yardstick and not a rival.
"""

from collections.abc import Iterator

from bench.cubes import CUBE, DIMENSIONS, MEASURES, create_cube
from bench.engines import Lab
from bench.model import Case, Engine, Query, Suite, Table, Target
from bench.sessions import PLAIN, Loaded, Variant, unless_exists

FLOOR = "the nearest SQL"
WEEK = "day < '2026-03-08'"
USERS = "SELECT province, count(DISTINCT user_id) FROM events GROUP BY 1"

# Each of these tables has a day's share of the events, or a week's.
DAYS = f"""
    CREATE TABLE days (LIKE events) PARTITION BY RANGE (day);
    CREATE INDEX ON days (user_id);
    PERFORM tally.ensure_partition('days', date '2026-03-01' + n) FROM generate_series(0, 6) AS n;
    INSERT INTO days SELECT * FROM events WHERE {WEEK};
    CREATE TABLE first_day AS SELECT * FROM events WHERE day = '2026-03-01'"""
LEDGER = f"""
    CREATE TABLE ledger AS SELECT row_number() OVER () AS id, user_id FROM events WHERE {WEEK};
    ALTER TABLE ledger ADD PRIMARY KEY (id)"""
SKETCHES = Table(
    "day_sketches",
    """SELECT a, a AS b, a::bytea AS bytes, a::text AS text
    FROM (SELECT tally.sketch_build_agg(user_id) FROM events GROUP BY day, channel) AS built(a)""",
)

OVERWRITE = "CALL hg_insert_overwrite('days', '2026-03-01', 'TABLE first_day')"
RELOAD = "DELETE FROM days WHERE day = '2026-03-01'; INSERT INTO days TABLE first_day"
NEW_DAY = "CREATE TABLE new_day PARTITION OF days FOR VALUES FROM ('2026-04-01') TO ('2026-04-02')"
KEEP = "CALL tally.keep_versions('ledger', '0')"
STOP = "CALL tally.stop_versions('ledger')"
DELETE = "DELETE FROM ledger WHERE id % 100 = 0"
CHANGE = "UPDATE ledger SET user_id = -user_id WHERE id % 100 = 0"
ESTIMATE = f"""
    SELECT count(*) FROM tally.estimate_cube('other', 'events', ARRAY{list(DIMENSIONS)},
        ARRAY{list(MEASURES)}, segment_by => 'ts', bucket => 'day', time_zone => 'UTC')"""
THIRTY = f"""
    SELECT count(*) FROM tally.estimate_cube('other', 'first_day',
        ARRAY{[f"user_id / {n} % {2 + n % 7}" for n in range(1, 31)]},
        '{{count(DISTINCT user_id)}}')"""
SMALL_CUBE = """
    CALL tally.create_cube('first_cube', 'first_day', '{city, channel}',
                           '{count(DISTINCT user_id)}')"""
SCAN = f"SELECT {', '.join(MEASURES[2:])} FROM events GROUP BY {', '.join(DIMENSIONS[1:3])}"
SIZES = "SELECT count(pg_relation_size(oid)) FROM pg_class WHERE relname LIKE 'events%'"
WINDOW = """
    SELECT sum(n) FROM (SELECT {}(user_id) OVER (ORDER BY ts ROWS 999 PRECEDING) FROM first_day)
    AS windows(n)"""


def case(
    engine: Engine, name: str, ours: str, floor: str, *before: str, with_history: bool = False
) -> Case:
    """Both sides run in a transaction that is rolled back."""
    tables = (SKETCHES,) if SKETCHES.name in ours else ()
    first, last = ((KEEP, CHANGE), (STOP,)) if with_history else ((), ())

    def query(on: Engine, sql: str) -> Query:
        return Query(
            on,
            sql,
            tables,
            same_answer=False,
            before=(*first, "BEGIN", *before),
            after=("ROLLBACK", *last),
        )

    return Case(name, query(engine, ours), (query(Variant(engine, FLOOR, PLAIN), floor),))


def suites(lab: Lab) -> Iterator[Suite]:
    tables = {"days": DAYS, "ledger": LEDGER}
    set_up = [unless_exists(name, sql) for name, sql in tables.items()]
    tally = Loaded(lab, statements=[*set_up, f"VACUUM ANALYZE first_day, {', '.join(tables)}"])
    cubed = Loaded(lab, "cube", CUBE)

    def on_sketches(name: str, expression: str) -> Case:
        sql = "SELECT count({}) FROM day_sketches"
        return case(tally, name, sql.format(expression), sql.format("bytes || ''"))

    index = "CALL set_table_property('days', 'clustering_key', 'ts')"
    groups = {
        "sketches": [
            on_sketches("sketch_cardinality", "tally.sketch_cardinality(a)"),
            on_sketches("sketch_error", "tally.sketch_error(a) + tally.sketch_precision(a)"),
            on_sketches("sketch_or", "tally.sketch_or(a, b)"),
            on_sketches("cast from bytea", "bytes::tally.sketch"),
            case(
                tally,
                "text",
                *(
                    f"SELECT count(text::{of}::text) FROM day_sketches"
                    for of in ("tally.sketch", "bytea")
                ),
            ),
            case(tally, "uniq in a moving window", WINDOW.format("uniq"), WINDOW.format("count")),
        ],
        "partitions": [
            case(tally, "hg_insert_overwrite", OVERWRITE, RELOAD),
            case(
                tally, "undo_swap", "CALL tally.undo_swap('days', '2026-03-01')", RELOAD, OVERWRITE
            ),
            case(
                tally,
                "ensure_partition",
                "SELECT tally.ensure_partition('days', '2026-04-01')",
                NEW_DAY,
            ),
            case(
                tally,
                "manage_partitions",
                "CALL tally.manage_partitions('days'); CALL tally.unmanage_partitions('days')",
                "CREATE TABLE rest PARTITION OF days DEFAULT",
            ),
            case(tally, "set_table_property", index, "CREATE INDEX ON days (ts)"),
            Case(
                "maintain",
                Query(tally, "CALL tally.maintain()"),
                (Query(Variant(tally, FLOOR), SIZES, same_answer=False),),
            ),
        ],
        "versions": [
            case(tally, "keep_versions", KEEP, "CREATE TABLE old (LIKE ledger INCLUDING ALL)"),
            case(
                tally,
                "stop_versions",
                STOP,
                "DROP TABLE ledger CASCADE",
                KEEP,
            ),
            case(
                tally,
                "history, version_at",
                "SELECT tally.version_at('ledger', 'infinity') FROM tally.history('ledger')",
                "SELECT max(id) FROM ledger",
                with_history=True,
            ),
            case(tally, "compact", "CALL tally.compact('ledger')", DELETE, with_history=True),
            case(
                tally,
                "erase",
                "CALL tally.erase('ledger', 'id % 100 = 0')",
                DELETE,
                with_history=True,
            ),
        ],
        "cubes": [
            case(cubed, "estimate_cube", ESTIMATE, SCAN),
            case(
                tally, "estimate_cube, 30 dimensions", THIRTY, SCAN.replace("events", "first_day")
            ),
            case(
                tally,
                "refresh_cube, one partition of 7",
                "CALL tally.refresh_cube('days_cube')",
                SCAN.replace("events", "first_day"),
                create_cube("days_cube", "days"),
                OVERWRITE,
            ),
            case(cubed, "explain", f"SELECT tally.explain($${USERS}$$)", f"EXPLAIN {USERS}"),
            case(
                cubed,
                "list_cuboids",
                f"SELECT count(*) FROM tally.list_cuboids(ARRAY{list(DIMENSIONS)})",
                "SELECT count(*) FROM generate_series(1, 128)",
            ),
            case(
                cubed,
                "the views",
                "TABLE tally.cubes; TABLE tally.cuboids; TABLE tally.segments",
                SIZES,
            ),
            case(
                cubed,
                "drop_cube",
                "CALL tally.drop_cube('events_cube')",
                "DELETE FROM events WHERE day = '2026-03-01'",
            ),
            case(
                tally,
                "verify_cube",
                "SELECT * FROM tally.verify_cube('first_cube')",
                "SELECT count(DISTINCT user_id) FROM first_day GROUP BY CUBE (city, channel)",
                SMALL_CUBE,
            ),
        ],
    }
    for part, cases in groups.items():
        yield Suite(f"routines-{part}", f"The other routines for {part}", cases, [Target(FLOOR)])
