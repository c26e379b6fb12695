"""The engines under test, and the data that they keep between runs.

The events are generated once for each number of rows and seed. Each extension gets a copy of
that database, because two that define the same type cannot share one.
"""

import hashlib
import subprocess
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import psycopg
from psycopg.rows import TupleRow

from bench.model import Rows, Table

WORKLOAD = Path(__file__).parent / "workload"

# Comments are left out because the generated script has source line numbers in them.
INSTALL_SCRIPT = r"""
    SELECT regexp_replace(
        pg_read_file(format('%%s/extension/%%s--%%s.sql', setting, e.name, default_version),
                     0, 100000000, true),
        '^--.*$', '', 'gn')
    FROM pg_available_extensions e, pg_config c
    WHERE e.name = %s AND c.name = 'SHAREDIR'"""

# An extension that requires pg_tally is our own alias for a peer's name, not the peer.
IS_AVAILABLE = """
    SELECT FROM pg_available_extension_versions
    WHERE name = %s AND 'pg_tally' <> ALL (coalesce(requires, '{}'))"""


def progress(message: str) -> None:
    """Shows what is going on; on a terminal, each message replaces the last."""
    print(message, end="\033[K\r" if sys.stderr.isatty() else "\n", file=sys.stderr, flush=True)


def connect(database: str) -> psycopg.Connection[TupleRow]:
    # Never prepared, so that every run pays for planning, as a query typed in psql does.
    return psycopg.connect(dbname=database, autocommit=True, prepare_threshold=None)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class Lab:
    """The parameters of one run, and the engines that suites may use."""

    def __init__(self, rows: int, seed: int, workers: int) -> None:
        self.rows = rows
        self.seed = seed
        self.settings = {
            "max_parallel_workers_per_gather": str(workers),
            "work_mem": "256MB",
            "jit": "off",
            "synchronize_seqscans": "off",
            "TimeZone": "UTC",
        }
        self.tally = Extension(self, "pg_tally", "pg_tally")
        self.roaring = Extension(self, "pg_roaringbitmap", "roaringbitmap")

    @cached_property
    def server(self) -> psycopg.Connection[TupleRow]:
        return connect("postgres")

    def name_for(self, extension: str) -> str:
        return f"bench_{self.rows}_{self.seed}_{extension}"

    def database_for(self, extension: str) -> str:
        """The name of the extension's copy of the events, which is made on first use."""
        events, copy = f"bench_{self.rows}_{self.seed}", self.name_for(extension)
        if not self._exists(events):
            self._generate_events(events)
        if not self._exists(copy):
            progress(f"copying the events for {extension}")
            self.server.execute(f'CREATE DATABASE "{copy}" TEMPLATE "{events}" STRATEGY file_copy')
        return copy

    def _exists(self, database: str) -> bool:
        found = self.server.execute("SELECT FROM pg_database WHERE datname = %s", [database])
        return found.rowcount > 0

    def _generate_events(self, database: str) -> None:
        progress(f"generating {self.rows:,} events")
        # Renamed when complete, so that an interrupted load is never taken for a whole one.
        self.server.execute("DROP DATABASE IF EXISTS bench_loading WITH (FORCE)")
        self.server.execute("CREATE DATABASE bench_loading")
        variables = [f"--set=rows={self.rows}", f"--set=seed={self.seed}"]
        script = f"--file={WORKLOAD / 'events.sql'}"
        subprocess.run(["psql", "-Xq", *variables, script, "bench_loading"], check=True)
        self.server.execute(f'ALTER DATABASE bench_loading RENAME TO "{database}"')


class Extension:
    """PostgreSQL with one extension, in a database of its own."""

    def __init__(self, lab: Lab, name: str, extension: str, copy: str | None = None) -> None:
        """`copy` names a database of its own, for work that would disturb the other suites."""
        self.name = name
        self._lab = lab
        self._extension = extension
        self._copy = copy or extension
        self._loaded: set[Table] = set()

    @cached_property
    def installed(self) -> bool:
        return self._lab.server.execute(IS_AVAILABLE, [self._extension]).rowcount > 0

    @cached_property
    def database(self) -> str:
        return self._lab.database_for(self._copy)

    @cached_property
    def _script_digest(self) -> str:
        [(script,)] = self._lab.server.execute(INSTALL_SCRIPT, [self._extension]).fetchall()
        # Files that do not depend on each other may come in any order.
        return digest(str(sorted(str(script).splitlines())))

    @cached_property
    def _connection(self) -> psycopg.Connection[TupleRow]:
        """Connects, and creates the extension afresh if a rebuild has changed its SQL."""
        connection = connect(self.database)
        with connection.transaction():
            connection.execute("CREATE TABLE IF NOT EXISTS built (name text PRIMARY KEY, how text)")
            if record_change(connection, self._extension, self._script_digest):
                connection.execute(f"DROP EXTENSION IF EXISTS {self._extension} CASCADE")
                connection.execute(f"CREATE EXTENSION {self._extension} CASCADE")
                connection.execute("DELETE FROM built WHERE how LIKE 'with extension %'")
        return connection

    def load(self, tables: Sequence[Table]) -> None:
        """Builds those of the tables that are missing or were built from another definition."""
        for table in tables:
            if table not in self._loaded:
                self.load(table.sources)
                self._build(table)
                self._loaded.add(table)

    def _build(self, table: Table) -> None:
        connection = self._connection
        how = ("with extension " if table.uses_extension else "") + digest(repr(table))
        self.configure(())
        with connection.transaction():
            if not record_change(connection, table.name, how):
                return
            progress(f"building {table.name} for {self.name}")
            connection.execute(f"DROP TABLE IF EXISTS {table.name}")
            connection.execute(f"CREATE TABLE {table.name} AS {table.query} WITH NO DATA")
            # Decompressing an array or text would hide the function that reads it.
            compressible = connection.execute(
                "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attlen = -1",
                [table.name],
            )
            for (column,) in compressible.fetchall():
                connection.execute(f"ALTER TABLE {table.name} ALTER {column} SET STORAGE EXTERNAL")
            connection.execute(f"INSERT INTO {table.name} {table.query}")
            for columns in table.indexes:
                connection.execute(f"CREATE INDEX ON {table.name} ({columns})")
        connection.execute(f"VACUUM (FREEZE, ANALYZE) {table.name}")

    def configure(self, settings: Sequence[tuple[str, str]]) -> None:
        wanted = self._lab.settings | dict(settings)
        self._connection.execute("RESET ALL")
        self._connection.execute(
            "SELECT set_config(name, value, false)"
            " FROM unnest(%s::text[], %s::text[]) AS wanted(name, value)",
            [list(wanted), list(wanted.values())],
        )

    def fetch(self, sql: str) -> Rows:
        result = self._connection.execute(sql)
        return result.fetchall() if result.description else []


def record_change(connection: psycopg.Connection[TupleRow], name: str, how: str) -> bool:
    """Notes how an object is built, and tells whether that is news."""
    changed = connection.execute(
        "INSERT INTO built VALUES (%s, %s)"
        " ON CONFLICT (name) DO UPDATE SET how = excluded.how WHERE built.how <> excluded.how",
        [name, how],
    )
    return changed.rowcount > 0
