"""Tables that come from outside, as CSV files, and load alike into PostgreSQL and DuckDB."""

import os
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.engines import Lab, progress
from bench.model import Table
from bench.sessions import Loaded
from bench.warehouses import STORAGE, DuckDB

LINE_ITEMS_AT_SCALE_1 = 6_000_000


@dataclass(frozen=True)
class Dataset:
    columns: dict[str, str]
    """Those of each table."""
    file_of: Callable[[str], Path]
    null: str = ""


FLIGHTS = Dataset(
    {
        "flights": """
            year integer, month integer, day integer,
            dep_time integer, sched_dep_time integer, dep_delay integer,
            arr_time integer, sched_arr_time integer, arr_delay integer,
            carrier text, flight integer, tailnum text, origin text, dest text,
            air_time integer, distance integer, hour integer, minute integer,
            time_hour timestamptz"""
    },
    lambda _: Path(os.environ["FLIGHTS"]),
    null="NA",
)

TPCH_COLUMNS = {
    "lineitem": """
        l_orderkey bigint, l_partkey integer, l_suppkey integer, l_linenumber integer,
        l_quantity numeric(15, 2), l_extendedprice numeric(15, 2), l_discount numeric(15, 2),
        l_tax numeric(15, 2), l_returnflag char(1), l_linestatus char(1), l_shipdate date,
        l_commitdate date, l_receiptdate date, l_shipinstruct varchar(25), l_shipmode varchar(10),
        l_comment varchar(44)""",
    "orders": """
        o_orderkey bigint, o_custkey integer, o_orderstatus char(1), o_totalprice numeric(15, 2),
        o_orderdate date, o_orderpriority varchar(15), o_clerk varchar(15), o_shippriority integer,
        o_comment varchar(79)""",
    "part": """
        p_partkey integer, p_name varchar(55), p_mfgr varchar(25), p_brand varchar(10),
        p_type varchar(25), p_size integer, p_container varchar(10), p_retailprice numeric(15, 2),
        p_comment varchar(23)""",
    "partsupp": """
        ps_partkey integer, ps_suppkey integer, ps_availqty integer, ps_supplycost numeric(15, 2),
        ps_comment varchar(199)""",
    "supplier": """
        s_suppkey integer, s_name varchar(25), s_address varchar(40), s_nationkey integer,
        s_phone varchar(15), s_acctbal numeric(15, 2), s_comment varchar(101)""",
}


def tpch(lab: Lab) -> Dataset:
    """With about as many line items as there are events."""
    directory = STORAGE / f"tpch_{lab.rows}"

    def file_of(table: str) -> Path:
        file = directory / f"{table}.csv"
        if not file.exists():
            progress(f"generating {table}")
            scale = f"--scale-factor={max(lab.rows / LINE_ITEMS_AT_SCALE_1, 0.001):.3f}"
            options = [scale, f"--tables={table}", f"--output-dir={directory}"]
            subprocess.run(["tpchgen-cli", "csv", *options], check=True)
        return file

    return Dataset(TPCH_COLUMNS, file_of)


class InPostgreSQL(Loaded):
    def __init__(self, lab: Lab, dataset: Dataset, statements: Sequence[str]) -> None:
        super().__init__(lab, statements=statements)
        self._dataset = dataset

    def load(self, tables: Sequence[Table]) -> None:
        for table, columns in self._dataset.columns.items():
            if self.fetch(f"SELECT to_regclass('{table}')") == [(None,)]:
                options = f"FORMAT csv, HEADER, FREEZE, NULL '{self._dataset.null}'"
                command = ["psql", "-Xq", "--single-transaction", "--set=ON_ERROR_STOP=1"]
                command += ["-c", f"CREATE TABLE {table} ({columns})"]
                command += ["-c", f"COPY {table} FROM STDIN ({options})", "-c", f"ANALYZE {table}"]
                with self._dataset.file_of(table).open() as file:
                    subprocess.run([*command, self.database], stdin=file, check=True)
        super().load(tables)


class InDuckDB(DuckDB):
    def __init__(self, lab: Lab, dataset: Dataset) -> None:
        super().__init__(lab)
        self._dataset = dataset

    def load(self, tables: Sequence[Table]) -> None:
        # As many threads as PostgreSQL has processes by default.
        self.fetch("SET TimeZone = 'UTC'; SET threads = 3")
        for table, columns in self._dataset.columns.items():
            if not self._has(table):
                self.fetch(f"BEGIN; CREATE TABLE {table} ({columns})")
                self._connection.execute(
                    f"INSERT INTO {table} FROM read_csv(?, header = true, nullstr = ?)",
                    [str(self._dataset.file_of(table)), self._dataset.null],
                )
                self.fetch("COMMIT; CHECKPOINT")
