"""Upserts and versioned tables, beside the SQL and the extension that users would otherwise use."""

from collections.abc import Iterator
from dataclasses import replace

from bench.engines import Extension, Lab
from bench.model import Case, Query, Suite, Table, Target

COLUMNS = ("ts", "user_id", "province", "city", "channel", "amount")
LIST = ", ".join(COLUMNS)
VERSIONS_BACK = 10


def accounts(name: str, rows: int) -> Table:
    query = f"SELECT row_number() OVER () AS id, {LIST} FROM events LIMIT {rows}"
    return Table(name, query, uses_extension=False)


def changes(name: str, rows: int, count: int, seed: int) -> Table:
    """Random keys, of which about a tenth are new and a few come twice."""
    key = f"1 + abs(hashint8extended(n, {seed})) % {rows + rows // 10}"
    query = f"""
        SELECT {key} AS id,
               timestamptz '2027-01-01' + ({seed} * {count} + n) * interval '1 ms' AS ts,
               {", ".join(COLUMNS[1:])}
        FROM (SELECT row_number() OVER () AS n, * FROM events LIMIT {count}) AS numbered"""
    return Table(name, query, uses_extension=False)


def keyed(table: str, then: str = "NULL") -> str:
    return f"""
        DO $$ BEGIN
            IF to_regclass('{table}_pkey') IS NULL THEN
                ALTER TABLE {table} ADD PRIMARY KEY (id);
                {then};
            END IF;
        END $$"""


def versioned(table: str) -> tuple[str, ...]:
    return keyed(table), f"CALL tally.keep_versions('{table}')"


def upsert(table: str, batch: str) -> str:
    return f"CALL tally.upsert('{table}', 'TABLE {batch}', latest_by => 'ts')"


def remember(table: str, batch: str) -> str:
    return f"""
        DROP TABLE IF EXISTS earlier;
        CREATE TABLE earlier AS
        SELECT * FROM {table} WHERE id = ANY (ARRAY(SELECT id FROM {batch}))"""


def undo(table: str, rows: int) -> tuple[str, ...]:
    """Puts back the rows that `remember` saved."""
    return (
        f"""DELETE FROM {table} WHERE id > {rows};
            UPDATE {table} AS t SET ({LIST}) = ({", ".join(f"e.{it}" for it in COLUMNS)})
            FROM earlier AS e WHERE t.id = e.id AND t.id = ANY (ARRAY(SELECT id FROM earlier))""",
        f"VACUUM {table}",
    )


def contents(table: str) -> str:
    return f"SELECT count(*), sum(user_id), max(ts) FROM {table}"


ON_CONFLICT = f"""
    INSERT INTO accounts AS t SELECT DISTINCT ON (id) * FROM batch_1 ORDER BY id, ts DESC
    ON CONFLICT (id) DO UPDATE SET ({LIST}) = ({", ".join(f"excluded.{it}" for it in COLUMNS)})
    WHERE t.ts <= excluded.ts"""
REBUILD = f"""
    CREATE TABLE rebuilt AS
    SELECT id, {LIST}
    FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY ts DESC) AS place
          FROM (TABLE accounts UNION ALL TABLE batch_1) AS everything) AS ranked
    WHERE place = 1;
    ALTER TABLE rebuilt ADD PRIMARY KEY (id)"""
SYSTEM_VERSIONING = """
    PERFORM periods.add_system_time_period('accounts');
    PERFORM periods.add_system_versioning('accounts')"""


def writing(lab: Lab, count: int) -> Iterator[Suite]:
    plain, ours = accounts("accounts", lab.rows), accounts("versioned", lab.rows)
    batch = changes("batch_1", lab.rows, count, 1)

    def merging(engine: Extension, sql: str, table: Table, state: tuple[str, ...]) -> Query:
        before = (*state, remember(table.name, batch.name), "CHECKPOINT")
        result, after = contents(table.name), undo(table.name, lab.rows)
        return Query(engine, sql, (table, batch), before=before, result=result, after=after)

    by_hand = Extension(lab, "ON CONFLICT", "pg_tally")
    rebuild = Extension(lab, "row_number() rebuild", "pg_tally")
    peers = (
        merging(by_hand, ON_CONFLICT, plain, (keyed("accounts"),)),
        Query(
            rebuild,
            REBUILD,
            (plain, batch),
            before=("DROP TABLE IF EXISTS rebuilt", "CHECKPOINT"),
            result=contents("rebuilt"),
            after=("DROP TABLE rebuilt",),
        ),
    )
    merge = merging(lab.tally, upsert("versioned", "batch_1"), ours, versioned("versioned"))
    targets = [Target(by_hand.name, within=1.5), Target(rebuild.name, each=10)]
    cases = [Case(f"{count:,} changes", merge, peers)]
    yield Suite("versions-upsert", "`upsert` of 1% of the keys, with versions on", cases, targets)

    def updating(engine: Extension, table: Table, state: tuple[str, ...]) -> Query:
        def add(amount: int) -> str:
            return f"UPDATE {table.name} SET user_id = user_id + {amount} WHERE id <= {count}"

        return Query(
            engine,
            add(1),
            (table,),
            before=(*state, "CHECKPOINT"),
            result=f"{contents(table.name)} WHERE id <= {count}",
            after=(add(-1), f"VACUUM {table.name}"),
        )

    periods = Extension(lab, "periods", "periods")
    case = Case(
        f"{count:,} rows",
        updating(lab.tally, ours, versioned("versioned")),
        (updating(periods, plain, (keyed("accounts", SYSTEM_VERSIONING),)),),
        floor=updating(by_hand, plain, (keyed("accounts"),)),
    )
    title = "What history adds to a bulk `UPDATE`"
    yield Suite("versions-update", title, [case], [Target(periods.name, each=2)], above_floor=True)


def reading(lab: Lab, count: int) -> Iterator[Suite]:
    plain, aged = accounts("original", lab.rows), accounts("aged", lab.rows)
    # Its history is gone whenever the extension is created afresh.
    aged = replace(aged, uses_extension=True)
    seeds = range(1, VERSIONS_BACK + 1)
    batches = [changes(f"batch_{seed}", lab.rows, count, seed) for seed in seeds]
    age = "; COMMIT; ".join(upsert("aged", batch.name) for batch in batches)
    state = (keyed("aged", f"CALL tally.keep_versions('aged'); COMMIT; {age}"), "VACUUM aged")
    today = Extension(lab, "the table today", "pg_tally")
    copy = Extension(lab, "a copy made then", "pg_tally")

    def case(name: str, sql: str, repeats: int) -> Case:
        def query(engine: Extension, source: str) -> Query:
            text, tables = sql.format(source), (plain, aged, *batches)
            before = (keyed("original"), *state, text)
            return Query(engine, text, tables, same_answer=engine is copy, before=before)

        peers = (query(today, "aged"), query(copy, "original"))
        return Case(
            name, query(lab.tally, "tally.as_of(NULL::aged, 0)"), peers, least_repeats=repeats
        )

    cases = [
        case("three aggregates", contents("{}"), 1),
        case("count(*)", "SELECT count(*) FROM {}", 1),
    ]
    title = f"`as_of` of all rows, {VERSIONS_BACK} versions back"
    yield Suite("versions-scan", title, cases, [Target(today.name, within=2)])
    cases = [case("one key", f"SELECT * FROM {{}} WHERE id = {lab.rows // 2}", 10)]
    title = f"`as_of` of one key, {VERSIONS_BACK} versions back"
    yield Suite("versions-lookup", title, cases, [Target(today.name, cost_under=2)])


def comparing(lab: Lab, count: int) -> Iterator[Suite]:
    tenth = Extension(lab, "a tenth of the rows", "pg_tally")

    def queries(engine: Extension, name: str, rows: int, batch: str) -> tuple[Query, Query]:
        tables = (accounts(name, rows), changes(batch, rows, count, 1))
        before = (*versioned(name), upsert(name, batch), "CHECKPOINT")
        previous = f"tally.version_at('{name}', 'infinity') - 1"
        restore = f"CALL tally.restore('{name}', {previous})"
        listing = f"SELECT count(*) FROM tally.changes(NULL::{name}, {previous})"
        vacuum = f"VACUUM {name}"
        return (
            Query(
                engine, listing, tables, same_answer=False, before=before, after=(restore, vacuum)
            ),
            Query(engine, restore, tables, same_answer=False, before=before, after=(vacuum,)),
        )

    large = queries(lab.tally, "versioned", lab.rows, "batch_1")
    small = queries(tenth, "few", lab.rows // 10, "few_batch")
    cases = [Case(name, large[at], (small[at],)) for at, name in enumerate(["changes", "restore"])]
    title = "`changes` and `restore` of that batch"
    yield Suite("versions-changes", title, cases, [Target(tenth.name, within=2)])


def suites(lab: Lab) -> Iterator[Suite]:
    for part in (writing, reading, comparing):
        yield from part(lab, lab.rows // 100)
