"""Overwrites and swaps, beside the SQL that users would otherwise write."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench.engines import Extension, Lab, connect
from bench.model import Case, Query, Rows, Suite, Target

FIRST_DAY = "date '2026-03-01'"
SLOW_READER_SECONDS = 1.5

DROP_PARTITIONS = """
    DO $$
    DECLARE
        child regclass;
    BEGIN
        FOR child IN SELECT inhrelid FROM pg_inherits WHERE inhparent = to_regclass('daily') LOOP
            EXECUTE format('DROP TABLE %s', child);
            COMMIT;
        END LOOP;
    END $$"""
CREATE_PARENT = """
    DROP TABLE IF EXISTS daily, batch;
    CREATE TABLE daily (LIKE events) PARTITION BY RANGE (day);
    CREATE INDEX ON daily (user_id);
    CREATE INDEX ON daily (ts)"""


def partitioned(days: int) -> tuple[str, ...]:
    """An empty table with a partition for each day. One transaction has too few locks for 1,000."""
    create_partitions = f"""
        DO $$ BEGIN
            FOR n IN 0..{days - 1} LOOP
                EXECUTE format(
                    'CREATE TABLE daily_%s PARTITION OF daily FOR VALUES FROM (%L) TO (%L)',
                    n, {FIRST_DAY} + n, {FIRST_DAY} + n + 1);
                COMMIT;
            END LOOP;
        END $$"""
    return DROP_PARTITIONS, CREATE_PARENT, create_partitions


def batch(rows: int) -> str:
    """A staging table for the first day, which has as many rows already."""
    return f"""
        CREATE TABLE batch (LIKE events);
        INSERT INTO batch SELECT {FIRST_DAY}, ts, user_id, device_id, province, city, channel,
                                 platform, category, is_new, amount FROM events LIMIT {rows};
        CALL tally.overwrite_partitions('daily', 'TABLE batch')"""


OVERWRITE = "CALL tally.overwrite_partitions('daily', 'TABLE events')"
DELETE_AND_INSERT = "DELETE FROM daily; INSERT INTO daily TABLE events"
SWAP = f"CALL tally.swap_partition('daily', 'batch', {FIRST_DAY})"
SWAP_BY_HAND = """
    CREATE INDEX ON batch (user_id);
    CREATE INDEX ON batch (ts);
    ALTER TABLE daily DETACH PARTITION daily_0;
    DROP TABLE daily_0;
    ALTER TABLE batch RENAME TO daily_0;
    ALTER TABLE daily ATTACH PARTITION daily_0 FOR VALUES FROM ('2026-03-01') TO ('2026-03-02')"""
CONTENTS = "SELECT count(*), sum(user_id), sum(amount) FROM daily"
PROBE = f"SELECT FROM daily WHERE day = {FIRST_DAY} LIMIT 1"


def from_state(engine: Extension, sql: str, *state: str) -> Query:
    return Query(engine, sql, before=(*state, "CHECKPOINT", PROBE), result=CONTENTS)


@dataclass(frozen=True)
class LongestWait(Query):
    """Costs the longest time that a small query of the partition takes during the swap."""

    has_slow_reader: bool = False

    def cost(self, sql: str) -> tuple[float, Rows]:
        database = self.engine.fetch("SELECT current_database()")[0][0]
        with connect(database) as prober, connect(database) as slow, ThreadPoolExecutor() as pool:
            prober.execute(PROBE)
            if self.has_slow_reader:
                slow.execute(f"BEGIN; {PROBE}")
                pool.submit(slow.execute, f"SELECT pg_sleep({SLOW_READER_SECONDS}); COMMIT")
            swap, longest = pool.submit(self.engine.fetch, sql), 0.0
            while not swap.done():
                start = time.perf_counter()
                prober.execute(PROBE)
                longest = max(longest, time.perf_counter() - start)
                time.sleep(0.001)
            swap.result()
        return longest * 1000, []


def suites(lab: Lab) -> Iterator[Suite]:
    plain = Extension(lab, "plain SQL", "pg_tally")
    few = Extension(lab, "2 partitions", "pg_tally")

    full = (*partitioned(30), OVERWRITE)
    ours = from_state(lab.tally, OVERWRITE, *full)
    cases = [Case("30 days, two indexes", ours, (from_state(plain, DELETE_AND_INSERT, *full),))]
    yield Suite(
        "publish-overwrite",
        "`overwrite_partitions`, beside `DELETE` and `INSERT`",
        cases,
        [Target(plain.name, each=2)],
    )

    ours = from_state(lab.tally, SWAP, *partitioned(1000), batch(10_000))
    peer = from_state(few, SWAP, *partitioned(2), batch(10_000))
    cases = [Case("10,000 rows, 1,000 partitions", ours, (peer,))]
    yield Suite(
        "publish-swap",
        "`swap_partition` among 1,000 partitions",
        cases,
        [Target(few.name, within=1.2)],
        has_fixed_size=True,
    )

    def waits(rows: int, is_slow: bool) -> Case:
        state = (*partitioned(30), batch(rows), "CHECKPOINT")
        return Case(
            f"{rows:,} rows",
            LongestWait(lab.tally, SWAP, before=state, result=CONTENTS, has_slow_reader=is_slow),
            (
                LongestWait(
                    plain, SWAP_BY_HAND, before=state, result=CONTENTS, has_slow_reader=is_slow
                ),
            ),
        )

    title = "The longest wait of a query during a swap"
    cases = [waits(rows, False) for rows in sorted({1000, lab.rows // 30, lab.rows // 3})]
    yield Suite("publish-lock", title, cases, [Target(plain.name, cost_under=20)])
    title = f"The same behind a reader that takes {SLOW_READER_SECONDS} s"
    yield Suite(
        "publish-queue",
        title,
        [waits(1000, True)],
        [Target(plain.name, cost_under=150)],
        has_fixed_size=True,
    )
