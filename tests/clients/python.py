"""psycopg and pyroaring against the database that libpq's variables name."""

import random
import unittest

import psycopg
from psycopg.adapt import Dumper
from psycopg.pq import Format
from pyroaring import BitMap, BitMap64


def shapes(bits: int) -> list[list[int]]:
    """Sets that take each kind of container, and the ends of the range."""
    draw = random.Random(bits)
    top = 2**bits - 1
    sparse = [draw.randrange(top) for _ in range(3000)]
    dense = draw.sample(range(200_000), 90_000)
    runs = [start + step for start in (0, 70_000, top - 9000) for step in range(9000)]
    return [[], [0, top], sparse, dense, runs, sparse + dense + runs]


def signed(members: BitMap | BitMap64, bits: int) -> list[int]:
    return [member - (member >> (bits - 1) << bits) for member in members]


class Clients(unittest.TestCase):
    def setUp(self) -> None:
        self.connection = psycopg.connect(prepare_threshold=0)
        self.addCleanup(self.connection.close)

    def row(self, query: str, *parameters: object) -> tuple:
        return self.connection.execute(query, parameters, binary=True).fetchone()

    def test_bitmaps_travel_both_ways_in_binary(self) -> None:
        widths = [
            (32, BitMap, "roaringbitmap", "rb", "integer"),
            (64, BitMap64, "roaringbitmap64", "rb64", "bigint"),
        ]
        for bits, kind, name, prefix, element in widths:

            class BitmapDumper(Dumper):
                format = Format.BINARY
                (oid,) = self.row("SELECT %s::regtype::oid", name)

                def dump(self, bitmap: BitMap | BitMap64) -> bytes:
                    return bitmap.serialize()

            self.connection.adapters.register_dumper(kind, BitmapDumper)
            for members in shapes(bits):
                for optimized in (False, True):
                    theirs = kind(members, optimize=optimized)
                    listed = signed(theirs, bits)
                    read, written = self.row(
                        f"SELECT {prefix}_to_array(%b), {prefix}_build(%b::{element}[])",
                        theirs,
                        listed,
                    )
                    self.assertEqual(read, listed)
                    self.assertEqual(kind.deserialize(written), theirs)

    def test_prepared_counts_stay_right_once_the_plan_is_generic(self) -> None:
        self.connection.execute("LOAD 'pg_tally'")
        self.connection.execute(
            "CREATE TABLE visits AS"
            " SELECT n % 10 AS day, n * 7 % 3001 AS id FROM generate_series(1, 20000) AS n"
        )
        self.connection.execute("ANALYZE visits")
        self.connection.execute("SET plan_cache_mode = force_generic_plan")
        for day in range(10):
            right = len({n * 7 % 3001 for n in range(1, 20001) if n % 10 <= day})
            *counts, sketch = self.row(
                "SELECT count(DISTINCT id), uniq(id), approx_count_distinct(id, %s::integer),"
                " rb_cardinality(rb_build_agg(id)), tally.sketch_build_agg(id)"
                " FROM visits WHERE day <= %s",
                18,
                day,
            )
            counts += self.row("SELECT tally.sketch_cardinality(%b::tally.sketch)", sketch)
            counts += self.row(
                "SELECT distinct_count FROM cube_tag(%s, %s, %s, %s)",
                *("visits", "id", "()", f"day <= {day}"),
            )
            self.assertEqual(counts, [right] * 6)
        runs = "SELECT max(generic_plans) FROM pg_prepared_statements"
        self.assertEqual(self.row(runs), (10,))


if __name__ == "__main__":
    unittest.main()
