"""DuckDB and ClickHouse as peers: in this process, on two threads, each on its own storage.

Their copies of the events lie under target/bench, and are kept between runs.
"""

import csv
import importlib
import importlib.util
import io
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from bench.engines import Lab, digest, progress
from bench.model import Rows, Table

STORAGE = Path(__file__).parent.parent / "target" / "bench"
THREADS = 2

# Each column's type in DuckDB and in ClickHouse.
COLUMNS = {
    "day": ("DATE", "Date"),
    "ts": ("TIMESTAMPTZ", "String"),
    "user_id": ("BIGINT", "Nullable(Int64)"),
    "device_id": ("VARCHAR", "String"),
    "province": ("VARCHAR", "LowCardinality(String)"),
    "city": ("VARCHAR", "LowCardinality(String)"),
    "channel": ("VARCHAR", "LowCardinality(Nullable(String))"),
    "platform": ("VARCHAR", "LowCardinality(String)"),
    "category": ("INTEGER", "Int32"),
    "is_new": ("BOOLEAN", "Bool"),
    "amount": ("DECIMAL(12, 2)", "Decimal(12, 2)"),
}


class Warehouse(ABC):
    """An engine that has a copy of the table `events`."""

    name: str
    package: str

    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    @cached_property
    def installed(self) -> bool:
        return importlib.util.find_spec(self.package) is not None

    @property
    def _path(self) -> str:
        STORAGE.mkdir(parents=True, exist_ok=True)
        name = f"events_{self._lab.rows}_{self._lab.seed}_{digest(repr(COLUMNS))[:8]}"
        return str(STORAGE / f"{name}.{self.package}")

    def load(self, tables: Sequence[Table]) -> None:
        assert not tables
        if self._has("events"):
            return
        database = self._lab.database_for("pg_tally")
        progress(f"copying the events for {self.name}")
        with NamedTemporaryFile(suffix=".csv", dir=STORAGE) as file:
            copy = f"COPY events ({', '.join(COLUMNS)}) TO STDOUT (FORMAT csv, NULL '\\N')"
            subprocess.run(["psql", "-Xq", "-c", copy, database], stdout=file, check=True)
            self._import(file.name)

    def configure(self, settings: Sequence[tuple[str, str]]) -> None:
        assert not settings

    @abstractmethod
    def _has(self, table: str) -> bool: ...

    @abstractmethod
    def _import(self, file: str) -> None:
        """Creates `events`, whole or not at all."""

    @abstractmethod
    def fetch(self, sql: str) -> Rows: ...


class DuckDB(Warehouse):
    name = "DuckDB"
    package = "duckdb"

    @cached_property
    def _connection(self) -> Any:  # noqa: ANN401
        connection = importlib.import_module(self.package).connect(self._path)
        return connection.execute(f"SET threads = {THREADS}; SET enable_progress_bar = false")

    def _has(self, table: str) -> bool:
        return bool(self.fetch(f"SELECT 1 FROM duckdb_tables() WHERE table_name = '{table}'"))

    def _import(self, file: str) -> None:
        columns = {name: types[0] for name, types in COLUMNS.items()}
        self._connection.execute(
            "CREATE TABLE events AS FROM read_csv(?, header = false, nullstr = '\\N', columns = ?)",
            [file, columns],
        )
        self.fetch("CHECKPOINT")

    def fetch(self, sql: str) -> Rows:
        return list(self._connection.execute(sql).fetchall())


class ClickHouse(Warehouse):
    """Its queries must return integers only."""

    name = "ClickHouse"
    package = "chdb"

    @cached_property
    def _session(self) -> Any:  # noqa: ANN401
        session = importlib.import_module("chdb.session").Session(self._path)
        for sql in (
            f"SET max_threads = {THREADS}",
            "CREATE DATABASE IF NOT EXISTS bench",
            "USE bench",
        ):
            session.query(sql)
        return session

    def _has(self, table: str) -> bool:
        return self.fetch(f"EXISTS TABLE {table}") == [(1,)]

    def _import(self, file: str) -> None:
        columns = ", ".join(f"{name} {types[1]}" for name, types in COLUMNS.items())
        self.fetch(f"CREATE OR REPLACE TABLE loading ({columns}) ENGINE MergeTree ORDER BY day")
        path = file.replace("\\", "\\\\").replace("'", "\\'")
        self.fetch(f"INSERT INTO loading SELECT * FROM file('{path}', CSV, '{columns}')")
        # Merged now, so that no background merge runs beside a timed query.
        self.fetch("OPTIMIZE TABLE loading FINAL")
        self.fetch("RENAME TABLE loading TO events")

    def fetch(self, sql: str) -> Rows:
        printed = io.StringIO(self._session.query(sql, "CSV").bytes().decode())
        return [tuple(map(int, row)) for row in csv.reader(printed)]
