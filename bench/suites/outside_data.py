"""Plain SQL on data that nothing was tuned on, under PostgreSQL's default settings."""

from collections.abc import Iterator

from bench.datasets import FLIGHTS, Dataset, InDuckDB, InPostgreSQL, tpch
from bench.engines import Lab
from bench.model import Case, Portable, Suite, Target
from bench.sessions import DEFAULTS, PLAIN, WITHOUT_CUBES, Variant, summed, unless_exists

FLIGHTS_CUBE = """
    CALL tally.create_cube('flights_cube', 'flights', ARRAY['month', 'origin', 'dest', 'carrier'],
        ARRAY['count(DISTINCT tailnum)', 'count(*)', 'sum(distance)', 'avg(dep_delay)'],
        segment_by => 'time_hour', bucket => 'month', time_zone => 'UTC')"""
AIRCRAFT = "SELECT count(DISTINCT tailnum) FROM flights"
FLIGHTS_IN_CUBE = {
    "one group": summed(AIRCRAFT),
    "by route": summed(f"{AIRCRAFT} GROUP BY origin, dest"),
    "in a cube": summed(f"{AIRCRAFT} GROUP BY CUBE (month, origin, carrier)"),
    "summer delays": """
        SELECT origin, count(DISTINCT tailnum), avg(dep_delay) FROM flights
        WHERE month BETWEEN 6 AND 8 GROUP BY origin ORDER BY origin""",
}
FLIGHTS_OTHER = {
    "by aircraft": summed("SELECT count(DISTINCT dest) FROM flights GROUP BY tailnum"),
    "three counts": """
        SELECT carrier, count(DISTINCT tailnum), count(DISTINCT dest), count(DISTINCT flight)
        FROM flights GROUP BY carrier ORDER BY carrier""",
}

TPCH_CUBE = """
    CREATE INDEX IF NOT EXISTS lineitem_shipdate ON lineitem (l_shipdate);
    CALL tally.create_cube('lineitem_cube', 'lineitem',
        ARRAY['l_returnflag', 'l_linestatus', 'l_shipmode', 'l_shipinstruct'],
        ARRAY['count(DISTINCT l_orderkey)', 'count(DISTINCT l_partkey)', 'avg(l_quantity)',
              'avg(l_extendedprice)', 'avg(l_discount)', 'sum(l_extendedprice * (1 - l_discount))',
              'sum(l_extendedprice * (1 - l_discount) * (1 + l_tax))'],
        segment_by => 'l_shipdate', bucket => 'month')"""
ORDERS = "SELECT count(DISTINCT l_orderkey) FROM lineitem"
TPCH_IN_CUBE = {
    "orders in one group": summed(ORDERS),
    "orders by month": summed(f"{ORDERS} GROUP BY date_trunc('month', l_shipdate), l_shipmode"),
    "parts in a cube": summed(
        "SELECT count(DISTINCT l_partkey) FROM lineitem GROUP BY CUBE (l_returnflag, l_shipmode)"
    ),
    "Q1 with orders": """
        SELECT l_returnflag, l_linestatus, count(DISTINCT l_orderkey), sum(l_quantity),
               sum(l_extendedprice), sum(l_extendedprice * (1 - l_discount)),
               round(sum(l_extendedprice * (1 - l_discount) * (1 + l_tax))),
               avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
        FROM lineitem WHERE l_shipdate <= date '1998-12-01' - interval '90' day
        GROUP BY 1, 2 ORDER BY 1, 2""",
}
TPCH_OTHER = {
    "comments in one huge group": summed("SELECT count(DISTINCT l_comment) FROM lineitem"),
    "suppliers of each order": summed(
        "SELECT count(DISTINCT l_suppkey) FROM lineitem GROUP BY l_orderkey"
    ),
    "customers over a join": summed("""
        SELECT count(DISTINCT o_custkey) FROM lineitem JOIN orders ON o_orderkey = l_orderkey
        GROUP BY l_shipmode, o_orderpriority"""),
    "Q16": summed("""
        SELECT count(DISTINCT ps_suppkey) FROM partsupp JOIN part ON p_partkey = ps_partkey
        WHERE p_brand <> 'Brand#45' AND p_type NOT LIKE 'MEDIUM POLISHED%'
          AND p_size IN (49, 14, 23, 45, 19, 3, 36, 9)
          AND ps_suppkey NOT IN (SELECT s_suppkey FROM supplier
                                 WHERE s_comment LIKE '%Customer%Complaints%')
        GROUP BY p_brand, p_type, p_size"""),
}


def suites(lab: Lab) -> Iterator[Suite]:
    cube = unless_exists("flights_cube", FLIGHTS_CUBE)
    yield from on(
        lab, ("flights", "The 336,776 flights"), FLIGHTS, cube, FLIGHTS_IN_CUBE, FLIGHTS_OTHER
    )
    cube = unless_exists("lineitem_cube", TPCH_CUBE)
    yield from on(lab, ("tpch", "TPC-H's tables"), tpch(lab), cube, TPCH_IN_CUBE, TPCH_OTHER)


def on(
    lab: Lab,
    names: tuple[str, str],
    dataset: Dataset,
    cube: str,
    in_cube: dict[str, str],
    other: dict[str, str],
) -> Iterator[Suite]:
    cubed = Variant(InPostgreSQL(lab, dataset, [cube]), "pg_tally", DEFAULTS)
    peers = (Variant(cubed, "PostgreSQL", PLAIN), InDuckDB(lab, dataset))
    for suite, title, queries, settings in (
        (*names, in_cube | other, WITHOUT_CUBES),
        (f"{names[0]}-cube", "The same from a cube, where it has the columns", in_cube, ()),
    ):
        cases = [
            Case(name, Portable(cubed, sql, (), settings), tuple(Portable(it, sql) for it in peers))
            for name, sql in queries.items()
        ]
        targets = [Target(peer.name, each=1) for peer in peers]
        yield Suite(suite, title, cases, targets, has_fixed_size=dataset is FLIGHTS)
