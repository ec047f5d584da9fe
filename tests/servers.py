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
from urllib.request import urlopen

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


@contextmanager
def running_minio(folder):
    """Serve a bucket named `studies`, and give the variables that reach it and nothing else."""
    address, key, secret = f"127.0.0.1:{free_port()}", "a-test-key", "a-test-secret"
    (folder / "s3/studies").mkdir(parents=True)
    settings = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with serving(
        ["minio", "--certs-dir", "certs", "server", "s3", "--address", address],
        lambda: urlopen(f"http://{address}/minio/health/ready"),
        cwd=folder,
        env=with_our_programs(settings),
    ):
        yield {
            "S3_ENDPOINT": f"http://{address}",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
