"""Unions of many small stored bitmaps, one for each day, city, channel and platform."""

from collections.abc import Iterator

from bench.bitmaps import SHAPES, WIDTHS, Width, counting_floor, grouped_by, versus
from bench.engines import Lab
from bench.model import ROW_LIMIT, Case, Query, Sizing, Suite, Table, Target

CELL = "day, province, city, channel, platform"
ROLLUPS = ("", "province", "day, channel")
CELLS_IN_TWO_DAYS = 2 * 340 * 9 * 4


def suites(lab: Lab) -> Iterator[Suite]:
    targets = [Target(lab.roaring.name, mean=5)]
    on_events = [
        case for width in WIDTHS for case in cases(lab, width, "events", event_cells(width))
    ]
    yield Suite("rollup", "Roll-ups with `rb_or_agg`", on_events, targets)
    # pg_roaringbitmap's time grows with the square of the input on some shapes: cap it.
    capped = Sizing(200, CELLS_IN_TWO_DAYS, enough_ms=50, cap_ms=500, exponent=2)
    on_shapes = [
        case
        for width in WIDTHS
        for shape in SHAPES
        for case in cases(lab, width, shape, shaped_cells(width, shape), capped)
    ]
    yield Suite(
        "rollup-shapes",
        "The same over two days, in each shape of id",
        on_shapes,
        targets,
        has_fixed_size=True,
    )


def event_cells(width: Width) -> Table:
    return Table(
        f"cells{width.bits}",
        f"""SELECT {CELL}, {width.rb}_build_agg(user_id::{width.element}) AS users
            FROM events GROUP BY {CELL} ORDER BY {CELL}""",
    )


def shaped_cells(width: Width, shape: str) -> Table:
    users = width.as_stored(f"{width.rb}_build_agg({width.shaped_id(shape)})", shape)
    return Table(
        f"cells_{shape}{width.bits}",
        f"""SELECT {CELL}, {users} AS users
            FROM (SELECT *, row_number() OVER (ORDER BY {CELL}) AS n
                  FROM events WHERE day < '2026-03-03') AS numbered
            GROUP BY {CELL} ORDER BY hash_record(ROW({CELL})), {CELL}""",
    )


def cases(
    lab: Lab, width: Width, data: str, cells: Table, sizing: Sizing | None = None
) -> Iterator[Case]:
    rows = f"(SELECT * FROM {cells.name} LIMIT {ROW_LIMIT}) AS cells" if sizing else cells.name
    for columns in ROLLUPS:
        words, clause = grouped_by(columns)
        source = f"{rows} {clause}"
        sql = width.total(f"SELECT {width.rb}_or_agg(users) FROM {source}")
        yield versus(
            lab,
            f"{width.bits} {data} {words}",
            Query(lab.tally, sql, (cells,)),
            floor=counting_floor("users", source),
            sizing=sizing,
        )
