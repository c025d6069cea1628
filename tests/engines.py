"""Engines that run exports. Each `in_...` takes a table and a SQL expression, and returns its value for every row."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import program

POSTGRES_TYPES = {
    "int64": "bigint",
    "double": "double precision",
    "float": "real",
    "string": "text",
    "binary": "bytea",
    "bool": "boolean",
    "date32[day]": "date",
    "timestamp[us]": "timestamp",
    "timestamp[us, tz=UTC]": "timestamptz",
    "time64[us]": "time",
    "duration[us]": "interval",
}
ZONE = "Asia/Kathmandu"


def python_module(tree, **options):
    """Run a tree's Python export, and return the names that it defines."""
    exec(tree.export("python", **options), names := {})
    return names


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table), strict=True))


def in_duckdb(table, expression):
    """Run an expression in DuckDB, in a time zone that is not UTC."""
    with duckdb.connect() as database:
        database.execute(f"SET TimeZone = '{ZONE}'").register("arrow", table)
        return database.sql(f"SELECT {expression} FROM arrow").to_arrow_table()[0].to_pylist()


def in_sqlite(table, expression):
    """Run an expression in SQLite. It has no dates or decimals, so they are stored as Python programs store them."""

    def stored(value):
        if isinstance(value, Decimal):
            return float(value)
        return value.isoformat() if hasattr(value, "isoformat") else value

    table = pa.table(
        [column.cast(pa.int64()) if pa.types.is_duration(column.type) else column for column in table],
        table.column_names,
    )
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({', '.join(map(quoted, table.column_names))})")
        database.executemany(
            f"INSERT INTO t VALUES ({', '.join('?' * table.num_columns)})",
            [list(map(stored, row)) for row in rows_of(table)],
        )
        return [value for (value,) in database.execute(f"SELECT {expression} FROM t")]


@contextmanager
def postgresql():
    """Start a server that listens only on a socket in its own folder, and yield its `in_postgresql`."""
    bin_folder = Path(program("pg_ctl", *Path("/usr/lib/postgresql").glob("*/bin"))).parent
    with tempfile.TemporaryDirectory() as folder:
        owner = {"user": "postgres"} if os.geteuid() == 0 else {}  # It refuses to run as root.
        if owner:
            shutil.chown(folder, **owner)

        def control(*arguments):
            command = [bin_folder / "pg_ctl", "-D", "data", "-s", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **owner)

        control("initdb", "-o", "-U tests -E UTF8 --no-locale --no-sync -A trust")
        control("start", "-l", "log", "-o", f"-k {folder} -h '' -c timezone={ZONE} -c standard_conforming_strings=off")
        try:
            with psycopg.connect(host=folder, user="tests", dbname="postgres", autocommit=True) as connection:
                yield lambda table, expression: _in_postgresql(connection, table, expression)
        finally:
            control("stop", "-m", "immediate")


def _in_postgresql(connection, table, expression):
    columns = ", ".join(
        f"{quoted(field.name)} {POSTGRES_TYPES.get(str(field.type), 'numeric')}" for field in table.schema
    )
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE t ({columns})")
        with cursor.copy("COPY t FROM STDIN") as copy:
            for row in rows_of(table):
                # Without standard_conforming_strings, psycopg would escape bytes twice.
                copy.write_row([rf"\x{value.hex()}" if isinstance(value, bytes) else value for value in row])
        return [value for (value,) in cursor.execute(f"SELECT {expression} FROM t")]


@contextmanager
def spark():
    """Start Spark on the loopback, and yield its `in_spark`. The test is skipped without pyspark, which CI lacks."""
    builder = pytest.importorskip("pyspark.sql").SparkSession.builder.master("local[1]")
    program("java")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false", "spark.sql.warehouse.dir": folder}
        with builder.config(map=settings).getOrCreate() as session:

            def in_spark(table, expression, zone=ZONE):
                session.conf.set("spark.sql.session.timeZone", zone)
                pq.write_table(table, path := f"{folder}/t.parquet")
                return [value for (value,) in session.read.parquet(path).selectExpr(expression).collect()]

            yield in_spark
