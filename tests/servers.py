"""Real servers on 127.0.0.1."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from tests.support import ROOT, free_port


def with_our_programs(environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | environment | {"PATH": path}


def blocks_of(page, language="sh"):
    """List a page's code, so that a test runs what the manual says."""
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.+?)^```", text, re.DOTALL | re.MULTILINE)


@contextmanager
def serving(command, probe, stop=signal.SIGKILL, **options):
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        while process.poll() is None:
            with suppress(OSError, psycopg.OperationalError):
                probe().close()
                break
            time.sleep(0.2)
        assert process.poll() is None, command
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, stop)
        process.wait()


@contextmanager
def running_postgres():
    # PostgreSQL refuses to run as root, and another user may not reach into root's checkout.
    user = "nobody" if os.geteuid() == 0 else None
    system_wide = list(Path("/usr/lib/postgresql").glob("*/bin/initdb")) if user else []
    programs = max(system_wide, default=Path(sys.executable)).parent
    port = free_port()
    uri = f"postgresql://test@127.0.0.1:{port}/postgres"
    with TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        as_owner = {"user": user, "cwd": folder}
        create = "--auth=trust --username=test --no-sync --no-locale --encoding=UTF8"
        subprocess.run([programs / "initdb", *create.split(), folder], check=True, **as_owner)
        start = [programs / "postgres", "-D", folder, *f"-h 127.0.0.1 -p {port} -F -k".split(), ""]
        with serving(start, lambda: psycopg.connect(uri), signal.SIGQUIT, **as_owner):
            yield uri
