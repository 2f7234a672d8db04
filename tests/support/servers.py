"""A PostgreSQL and a Temporal dev server of our own, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from glob import glob
from itertools import count
from pathlib import Path

import psycopg
import pytest

from tests.support import ROOT

OWN_PROGRAMS = ROOT / ".venv" / "servers" / "bin"
HOW_TO_INSTALL = {
    "postgres": "apt install postgresql, or put conda-forge's `postgresql` on the PATH",
    "temporal": "micromamba create -p $PWD/.venv/servers -c conda-forge temporalio-cli",
}


def program(name):
    folders = [str(OWN_PROGRAMS), os.environ["PATH"], *glob("/usr/lib/postgresql/*/bin")]
    if not (found := shutil.which(name, path=os.pathsep.join(folders))):
        raise SystemExit(f"There is no `{name}` here. To install it: {HOW_TO_INSTALL[name]}")
    return Path(found).resolve()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Server:
    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="handrail-server-")), free_port()
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def _spawn(self, command, **options):
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, **options)
        while not self._answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.05)


class Postgres(Server):
    _numbers = count()

    def __init__(self, *, syncs=True):
        """Without `syncs`, its data survives its own crash but not the machine's, and its timings mean nothing."""
        self._options = [] if syncs else ["-F"]

    def prepare(self):
        self._programs = program("postgres").parent
        self._as = {"user": "nobody"} if os.getuid() == 0 else {}  # it refuses to be root
        if self._as:
            shutil.chown(self.folder, "nobody")
        create = [self._programs / "initdb", "-D", "data", "-U", "handrail", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, cwd=self.folder, check=True, capture_output=True, **self._as)

    def start(self):
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self._spawn([self._programs / "postgres", "-D", "data", *where, "-N", "200", *self._options], **self._as)

    def stop(self):
        """As in a crash: it recovers from its log at the next start."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def url(self, name="postgres"):
        return f"postgresql://handrail:not-for-the-log@127.0.0.1:{self.port}/{name}"

    def run(self, sql, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        self.run(f"CREATE DATABASE {(name := f'd{next(self._numbers)}')}")
        return self.url(name)

    def _answers(self):
        with suppress(psycopg.OperationalError):
            return self.run("SELECT 1")


class PgBouncer(Server):
    """Few machines have it, and conda-forge does not, so its tests are skipped without it."""

    def __init__(self, postgres, **settings):
        self._postgres, self._settings = postgres, settings
        self._program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if not self._program:
            pytest.skip("needs PgBouncer: apt install pgbouncer")

    def prepare(self):
        settings = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": "", "auth_type": "any"}
        lines = ["[databases]", f"* = host=127.0.0.1 port={self._postgres.port} user=handrail", "[pgbouncer]"]
        lines += [f"{key} = {value}" for key, value in (settings | self._settings).items()]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines))
        self.folder.chmod(0o755)

    def start(self):
        self._spawn([self._program, "pgbouncer.ini"], **self._postgres._as)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def fill_pool(self, url):
        """As on a server in use, there are then several processes to lend out."""
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(lambda _: self._postgres.run("SELECT pg_sleep(0.1)", url), range(3)))

    def _answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class Temporal(Server):
    def prepare(self):
        program("temporal")

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self):
        command = [program("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "-p", str(self.port)]
        storage = ["-f", "temporal.db", "--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL"]
        offline = ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        self._spawn([*command, *storage, *offline], env=os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"})

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        ask = [program("temporal"), "operator", "namespace", "describe", "-n", "default", "--address", self.address]
        return subprocess.run(ask, capture_output=True).returncode == 0


if __name__ == "__main__":
    print("Using", *map(program, HOW_TO_INSTALL))
