"""A PostgreSQL server of the test's own, on a loopback port."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.integration import kit

USER, PASSWORD = "lender_7", "s3cret/Pa55"


@contextmanager
def server():
    """Gives its URL."""
    if not (initdb := shutil.which("initdb")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    (port,), programs = kit.free_ports(1), Path(initdb).resolve().parent
    owner = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=owner, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if owner:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, owner)
        run("initdb", f"-U{USER}", "--pwfile=password", "--auth=scram-sha-256", "-N", "-EUTF8")
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "-o", options, "-l", "log", "-t", str(kit.PATIENCE), "start")
        try:
            yield f"postgresql://{USER}:{PASSWORD.replace('/', '%2F')}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def load(url, table, columns, file):
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {table} ({columns})")
        with cursor.copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(file.read_bytes())
