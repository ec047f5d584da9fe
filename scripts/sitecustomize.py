"""Copied into .venv, where Python runs it at start, so that .venv/bin works without activation."""

import os
import sys

# Switches telemetry off for `dvc` and `mlflow` too, which never import cxrgate themselves.
import cxrgate  # noqa: F401

# DVC looks for each stage's command on PATH.
_BIN = f"{sys.prefix}/bin"
if not os.environ.get("PATH", "").startswith(_BIN + os.pathsep):
    os.environ["PATH"] = _BIN + os.pathsep + os.environ.get("PATH", os.defpath)
