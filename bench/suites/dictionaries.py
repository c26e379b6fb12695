"""Id dictionaries, beside the SQL that users would otherwise write for the same table."""

from collections.abc import Iterator

from bench.engines import Extension, Lab
from bench.model import Case, Engine, Query, Suite, Target

CALLS = 100_000

EMPTY = """
    DROP TABLE IF EXISTS devices;
    CALL tally.create_dictionary('devices');
    CREATE OR REPLACE FUNCTION select_or_insert(wanted text) RETURNS integer AS $$
    DECLARE
        result integer;
    BEGIN
        SELECT id INTO result FROM devices WHERE key = wanted;
        IF NOT FOUND THEN
            INSERT INTO devices (key) VALUES (wanted) ON CONFLICT (key) DO NOTHING
            RETURNING id INTO result;
        END IF;
        RETURN result;
    END $$ LANGUAGE plpgsql"""
EXTEND = "CALL tally.extend_dictionary('devices', 'SELECT device_id FROM events')"
# The empty one is not vacuumed: a table known to be empty gets a plan that scans it for every key.
STATES = {"empty": (EMPTY,), "full": (EMPTY, EXTEND, "VACUUM ANALYZE devices")}

INSERT_NEW = """
    INSERT INTO devices (key)
    SELECT DISTINCT device_id FROM events
    WHERE NOT EXISTS (SELECT FROM devices WHERE key = device_id)"""
JOIN = "SELECT sum(id) FROM events JOIN devices ON key = device_id"


def per_row(encode: str) -> str:
    return f"SELECT sum({encode}) FROM events"


def per_statement(encode: str) -> str:
    return f"""
        DO $$
        DECLARE
            device_id text;
        BEGIN
            FOR device_id IN SELECT e.device_id FROM events AS e LIMIT {CALLS} LOOP
                PERFORM {encode};
            END LOOP;
        END $$"""


def suites(lab: Lab) -> Iterator[Suite]:
    plain = Extension(lab, "plain SQL", "pg_tally")

    def case(name: str, state: tuple[str, ...], ours: str, theirs: str) -> Case:
        def query(engine: Engine, sql: str) -> Query:
            return Query(engine, sql, before=state, result="SELECT count(*), max(id) FROM devices")

        return Case(name, query(lab.tally, ours), (query(plain, theirs),))

    encode, by_hand = "tally.encode('devices', device_id)", "select_or_insert(device_id)"
    loads = [
        case(f"{work}, {name} dictionary", state, ours, theirs)
        for work, ours, theirs in (
            ("encode each row", per_row(encode), per_row(by_hand)),
            ("extend", EXTEND, INSERT_NEW),
        )
        for name, state in STATES.items()
    ]
    yield Suite(
        "dictionary",
        "`encode` and `extend_dictionary` over a table",
        loads,
        [Target(plain.name, each=2)],
    )

    reads = [case("encode each row, beside a hash join", STATES["full"], per_row(encode), JOIN)]
    reads += [
        case(f"one key a statement, {name}", state, per_statement(encode), per_statement(by_hand))
        for name, state in STATES.items()
    ]
    yield Suite(
        "dictionary-calls",
        "`encode` beside a hash join, and one key a statement",
        reads,
        [Target(plain.name, each=0.9)],
    )
