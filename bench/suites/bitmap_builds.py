"""Building bitmaps from rows with rb_build_agg."""

from collections.abc import Iterator

from bench.bitmaps import WIDTHS, Width, counting_floor, grouped_by, shaped_ids, versus
from bench.engines import Lab
from bench.model import Case, Query, Suite, Table, Target


def suites(lab: Lab) -> Iterator[Suite]:
    on_events = [
        case(lab, width, "events", None, columns)
        for width in WIDTHS
        for columns in ("", "day, province", "day, city, category")
    ]
    on_shapes = [
        case(lab, width, shape, shaped_ids(width, shape), "")
        for width in WIDTHS
        for shape in ("dense", "sparse", "runs")
    ]
    hashed = [
        case(lab, width, "hashed", shaped_ids(width, "hashed"), columns)
        for width in WIDTHS
        for columns in ("", "day")
    ]
    peer = lab.roaring.name
    yield Suite(
        "build",
        "`rb_build_agg`",
        on_events + on_shapes,
        [Target(peer, each=2)],
        above_floor=True,
    )
    yield Suite("build-hashed", "`rb_build_agg` of hashed ids", hashed, [Target(peer, each=4)])


def case(lab: Lab, width: Width, data: str, ids: Table | None, columns: str) -> Case:
    words, clause = grouped_by(columns)
    value = "id" if ids else f"user_id::{width.element}"
    source = f"{ids.name if ids else 'events'} {clause}"
    sql = width.total(f"SELECT {width.rb}_build_agg({value}) FROM {source}")
    return versus(
        lab,
        f"{width.bits} {data} {words}",
        Query(lab.tally, sql, (ids,) if ids else ()),
        floor=counting_floor(value, source),
    )
