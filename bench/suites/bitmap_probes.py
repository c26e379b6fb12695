"""One large bitmap tested against the id of each row, as in "events of this audience"."""

from collections.abc import Iterator

from bench.bitmaps import SHAPES, WIDTHS, Width, versus
from bench.engines import Lab
from bench.model import ROW_LIMIT, Case, Query, Sizing, Suite, Table, Target

EVENTS_USED = 400_000


def suites(lab: Lab) -> Iterator[Suite]:
    probes = [case for width in WIDTHS for shape in SHAPES for case in cases(lab, width, shape)]
    title = "`big @> id` for each row"
    yield Suite("probe", title, probes, [Target(lab.roaring.name, each=10)], has_fixed_size=True)


def cases(lab: Lab, width: Width, shape: str) -> Iterator[Case]:
    ids = Table(
        f"probes_{shape}{width.bits}",
        f"""SELECT {width.shaped_id(shape)} AS id, n / 100 % 2 = 0 AS chosen
            FROM (SELECT user_id, row_number() OVER () AS n FROM events LIMIT {EVENTS_USED}) AS e
            ORDER BY hashint8(n), n""",
        uses_extension=False,
    )
    members = width.as_stored(f"{width.rb}_build_agg(id)", shape)
    audience = Table(
        f"audience_{shape}{width.bits}",
        f"SELECT {members} AS members FROM {ids.name} WHERE chosen",
        (ids,),
    )
    rows = f"(SELECT id FROM {ids.name} LIMIT {ROW_LIMIT}) AS probes"
    # A stored bitmap arrives as a TOAST pointer, a computed one as bytes in memory.
    forms = {
        "stored, joined": f"{audience.name}, {rows} WHERE members @> id",
        "stored, in a subquery": f"{rows} WHERE (SELECT members FROM {audience.name}) @> id",
        "computed": f"{rows} WHERE (SELECT {width.rb}_or_agg(members) FROM {audience.name}) @> id",
    }
    for form, source in forms.items():
        yield versus(
            lab,
            f"{width.bits} {shape} {form}",
            Query(lab.tally, f"SELECT count(*) FROM {source}", (ids, audience)),
            floor=f"SELECT count(id) FROM {rows}",
            sizing=Sizing(20, EVENTS_USED, enough_ms=10, cap_ms=600),
        )
