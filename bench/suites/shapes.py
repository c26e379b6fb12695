"""Plain SQL on tables of other shapes than the events, under PostgreSQL's default settings."""

from collections.abc import Iterator

from bench.engines import Lab
from bench.model import Case, Query, Suite, Target
from bench.sessions import DEFAULTS, PLAIN, WITHOUT_CUBES, Loaded, Variant, summed, unless_exists

ROWS = "SELECT {} category, province, {} AS id FROM events WHERE day < '2026-03-04'"
FILLER = "".join(f"{'city' if n % 4 == 0 else 'user_id'} AS c{n}, " for n in range(57))
SHAPES = {
    "uuids": f"AS {ROWS.format('', 'md5(device_id)::uuid')}",
    "long_ids": f"AS {ROWS.format('', 'repeat(md5(device_id), 6)')}",
    "sixty_columns": f"AS {ROWS.format(FILLER, 'user_id')}",
    "thousand_partitions": f"""
        (part integer, category integer, province text, id bigint) PARTITION BY LIST (part);
        FOR n IN 0..999 LOOP
            EXECUTE format('CREATE TABLE part_%s PARTITION OF thousand_partitions
                            FOR VALUES IN (%1$s)', n);
        END LOOP;
        INSERT INTO thousand_partitions
        {ROWS.format("extract(epoch FROM ts)::integer / 60 % 1000,", "user_id")}""",
}
GROUPINGS = {
    "one group": "()",
    "by province": "province",
    "in a cube": "CUBE(province, category)",
}
QUERY = summed("SELECT count(DISTINCT id) FROM {} GROUP BY {}")


def suites(lab: Lab) -> Iterator[Suite]:
    set_up = [
        statement
        for table, definition in SHAPES.items()
        for statement in (
            unless_exists(table, f"CREATE TABLE {table} {definition}"),
            f"VACUUM (FREEZE, ANALYZE) {table}",
            unless_exists(
                f"{table}_cube",
                f"""CALL tally.create_cube('{table}_cube', '{table}', ARRAY['province', 'category'],
                                           ARRAY['count(DISTINCT id)'])""",
            ),
        )
    ]
    cubed = Variant(Loaded(lab, "cube", set_up), "pg_tally", DEFAULTS)
    plain = Variant(cubed, "PostgreSQL", PLAIN)
    queries = {
        f"{table}, {name}": QUERY.format(table, clause)
        for table in SHAPES
        for name, clause in GROUPINGS.items()
    }

    for suite, title, settings in (
        ("shapes", "UUIDs, long ids, 60 columns, 1,000 partitions", WITHOUT_CUBES),
        ("shapes-cubes", "The same from a cube", ()),
    ):
        cases = [
            Case(name, Query(cubed, sql, (), settings), (Query(plain, sql),))
            for name, sql in queries.items()
        ]
        yield Suite(suite, title, cases, [Target(plain.name, each=1)])
