"""Every function that pg_roaringbitmap also has, on each width, shape and size of bitmap.

An operator and its function are one piece of code, and are timed once. Small bitmaps are stored
inline. Large ones are stored out of line, and differ from row to row so that no cache helps.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from bench.bitmaps import SHAPES, WIDTHS, Width, versus
from bench.engines import Lab
from bench.model import ROW_LIMIT, Case, Query, Sizing, Suite, Table, Target

# Sets come in families that draw on the same ids, each taking a third, so that they overlap.
FAMILY = 8


@dataclass(frozen=True)
class Size:
    name: str
    sets: int
    pairs: dict[str, int]
    first_rows: int
    checked_rows: int
    run_length: int
    ids_in_a_set: dict[str, int]


SIZES = (
    Size(
        "small",
        sets=100_000,
        pairs=dict.fromkeys(SHAPES, 100_000),
        first_rows=500,
        checked_rows=200,
        run_length=6,
        ids_in_a_set=dict.fromkeys(SHAPES, 16),
    ),
    Size(
        "large",
        sets=32,
        pairs={"dense": 512, "sparse": 512, "runs": 2048, "hashed": 128},
        first_rows=4,
        checked_rows=2,
        run_length=32,
        ids_in_a_set={"dense": 128_000, "sparse": 30_000, "runs": 128_000, "hashed": 10_000},
    ),
)


@dataclass(frozen=True)
class Work:
    """An expression over the columns of `sets_table` or `pairs_table`."""

    name: str
    expression: str
    gives_bitmap: bool
    reads_sets: bool = False
    clause: str = ""
    check: str | None = None
    """What to compare in place of the result, where that is bytes which may rightly differ."""
    settings: tuple[tuple[str, str], ...] = ()


def works(width: Width) -> Iterator[Work]:
    rb, bitmap = width.rb, width.type
    other = next(other for other in WIDTHS if other != width)
    to_bitmaps = {
        "and": "a & b",
        "or": "a | b",
        "xor": "a # b",
        "andnot": "a - b",
        "add": "a | id",
        "add, id first": "id | a",
        "remove": "a - id",
        "shiftright": "a >> 1000::bigint",
        "shiftleft": "a << 65536::bigint",
        "fill": f"{rb}_fill(a, low, near)",
        "flip": f"{rb}_flip(a, low, near)",
        "clear": f"{rb}_clear(a, low, high)",
        "range": f"{rb}_range(a, low, high)",
        "select": f"{rb}_select(a, size / 2, size / 4)",
        "select, reversed": f"{rb}_select(a, size / 4, 1, true)",
        "runoptimize": f"{rb}_runoptimize(a)",
    }
    to_values = {
        **{
            f"{operation}_cardinality": f"{rb}_{operation}_cardinality(a, b)"
            for operation in ("and", "or", "xor", "andnot")
        },
        **{
            name: f"{rb}_{name}(a)"
            for name in ("cardinality", "is_empty", "min", "max", "to_array", "iterate")
        },
        "contains id": "a @> id",
        "containedby id": "id <@ a",
        "contains, false": "a @> b",
        "contains, true": "a @> same",
        "containedby": "a <@ same",
        "intersect": "a && b",
        "equals, false": "a = b",
        "equals, true": "a = same",
        "not_equals": "a <> b",
        "jaccard_dist": f"{rb}_jaccard_dist(a, b)",
        "rank": f"{rb}_rank(a, id)",
        "index": f"{rb}_index(a, id)",
        "range_cardinality": f"{rb}_range_cardinality(a, low, high)",
    }
    from_sets = {
        "build": f"{rb}_build(ids)",
        "input, list": f"list::{bitmap}",
        "input, hex": f"hex::{bitmap}",
        "cast from bytea": f"bytes::{bitmap}",
    }
    yield from (Work(name, sql, True) for name, sql in to_bitmaps.items())
    yield from (Work(name, sql, False) for name, sql in to_values.items())
    yield from (Work(name, sql, True, reads_sets=True) for name, sql in from_sets.items())

    as_list = (("roaringbitmap.output_format", "array"),)
    yield Work("output, list", "a::text", False, settings=as_list)
    yield Work("output, hex", "a::text", False, check=f"{rb}_to_array(a::text::{bitmap})")
    send = f"{bitmap}_send(a)"
    yield Work("send", send, False, check=f"{rb}_to_array({send}::{bitmap})")
    cast = f"narrow::{other.type}"
    yield Work("cast to the other width", cast, False, True, check=f"{other.rb}_to_array({cast})")

    by_family = f"GROUP BY n / {FAMILY}"
    for operation in ("or", "and", "xor"):
        name, counting = f"{operation}_agg", f"{operation}_cardinality_agg"
        yield Work(name, f"{rb}_{name}(a)", True, clause=by_family)
        yield Work(counting, f"{rb}_{counting}(a)", False, clause=by_family)
        yield Work(f"{name}, moving window", f"{rb}_{name}(a) OVER (ROWS 3 PRECEDING)", True)
    running = f"OVER (PARTITION BY n / {FAMILY} ORDER BY n)"
    yield Work("or_agg, one group", f"{rb}_or_agg(a)", True)
    yield Work("or_cardinality_agg, running", f"{rb}_or_cardinality_agg(a) {running}", False)
    yield Work("build_agg, running", f"{rb}_build_agg(id) {running}", True)


def suites(lab: Lab) -> Iterator[Suite]:
    matrix = [
        case(lab, work, width, shape, size)
        for width, shape, size in product(WIDTHS, SHAPES, SIZES)
        for work in works(width)
        # This one reads no stored bitmap, so it has no large form.
        if (work.name, size.name) != ("build_agg, running", "large")
    ]
    targets = [Target(lab.roaring.name, mean=1.5, each=0.9)]
    yield Suite(
        "functions",
        "Every other bitmap function, operator and aggregate",
        matrix,
        targets,
        has_fixed_size=True,
    )


def case(lab: Lab, work: Work, width: Width, shape: str, size: Size) -> Case:
    table = (sets_table if work.reads_sets else pairs_table)(lab, width, shape, size)

    def over_rows(summary: str, expression: str, rows: int | str) -> str:
        # Rows lie only roughly in order, and not alike on both sides.
        inputs = f"(SELECT * FROM {table.name} WHERE n < {rows} LIMIT {rows}) AS inputs"
        return f"SELECT {summary} FROM (SELECT {expression} FROM {inputs} {work.clause}) AS t(x)"

    # get_byte makes a function that hands back its argument pay for reading it.
    consume = "count(get_byte(x::bytea, 0))" if work.gives_bitmap else "count(x)"
    compared = f"{width.rb}_to_array(x)" if work.gives_bitmap else "x"
    checksum = f"sum(hash_record(ROW({compared})))"
    query = Query(
        lab.tally,
        over_rows(consume, work.expression, ROW_LIMIT),
        (table,),
        work.settings,
        check=over_rows(checksum, work.check or work.expression, size.checked_rows),
    )
    return versus(
        lab,
        f"{work.name}: {width.bits} {shape} {size.name}",
        query,
        sizing=Sizing(size.first_rows, size.sets if work.reads_sets else size.pairs[shape]),
        group=work.name,
    )


def span(shape: str, size: Size) -> int:
    """How far a family's ids reach from its base, unless they are hashed."""
    return size.ids_in_a_set[shape] * 3 * (150 if shape == "sparse" else 1)


def sets_table(lab: Lab, width: Width, shape: str, size: Size) -> Table:
    """Random sets, each as a bitmap and in every form that a bitmap is made from."""
    value = {
        "sparse": "base + p * 150 + (hashint4(p) & 127)",
        "hashed": width.hashed("base + p"),
    }.get(shape, "base + p")
    draw = f"p / {size.run_length}" if shape == "runs" else "p"
    bitmap = width.as_stored(f"{width.rb}_build(ids)", shape)
    # Only values that fit in 32 bits can be cast from one width to the other.
    narrow_ids = f"ARRAY(SELECT id::bit(32)::integer FROM unnest(ids) AS id)::{width.element}[]"
    narrow = width.as_stored(f"{width.rb}_build({narrow_ids})", shape)
    first_id = 100_000 if width.bits == 32 else 2**40
    return Table(
        f"sets_{shape}{width.bits}_{size.name}",
        f"""WITH drawn AS MATERIALIZED (
                SELECT n, base, ARRAY(
                    SELECT ({value})::{width.element}
                    FROM generate_series(0, {size.ids_in_a_set[shape] * 3 - 1}) AS p
                    WHERE {draw} = 0 OR hashint4extended({draw}, n + {lab.seed * size.sets}) % 3 = 0
                ) AS ids
                FROM generate_series(0, {size.sets - 1}) AS n,
                     CAST({first_id} + (hashint4extended(n / {FAMILY}, {lab.seed}) & 2097151)
                          AS bigint) AS base
            ), built AS MATERIALIZED (SELECT *, {bitmap} AS bitmap FROM drawn)
            SELECT n, base, cardinality(ids) AS size, ids, bitmap, bitmap::bytea AS bytes,
                   {narrow} AS narrow, bitmap::bytea::text AS hex, ids::text AS list
            FROM built""",
    )


def pairs_table(lab: Lab, width: Width, shape: str, size: Size) -> Table:
    """Two sets of one family, a copy of the first, an id from the second, and range bounds."""
    sets = sets_table(lab, width, shape, size)
    reach = span(shape, size)
    if shape == "hashed":
        low, high = (f"{quarters * 2 ** min(width.bits - 2, 61)}::bigint" for quarters in (1, 3))
    else:
        low, high = (f"x.base + {reach * quarters // 4}" for quarters in (1, 3))
    sibling = f"(i + 1 + i / {size.sets} % {FAMILY - 1}) % {FAMILY}"
    return Table(
        f"pairs_{shape}{width.bits}_{size.name}",
        f"""SELECT i AS n, y.ids[1 + i::bigint * 7919 % y.size] AS id, x.size::bigint,
                   {low} AS low, {low} + {reach // 2} AS near, {high} AS high,
                   x.bitmap AS a, y.bitmap AS b, x.bitmap AS same
            FROM generate_series(0, {size.pairs[shape] - 1}) AS i
            JOIN {sets.name} AS x ON x.n = i % {size.sets}
            JOIN {sets.name} AS y ON y.n = i % {size.sets} / {FAMILY} * {FAMILY} + {sibling}
            ORDER BY i""",
        (sets,),
    )
