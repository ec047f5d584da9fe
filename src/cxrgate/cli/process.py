"""What only a program may do to its process: print the log, and quieten other libraries."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.protocol import is_renderable

from cxrgate.runtime import progress

LOG_WIDTH = 140
# These libraries read their settings when they are first loaded.
QUIET = {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    # Loading a language model without its head is reported as if it were a fault.
    "TRANSFORMERS_VERBOSITY": "error",
}
# These set their own level when they are loaded.
TALKATIVE = ("lightning", "lightning.pytorch", "optuna")


def show(message: object, *, aside: bool = False) -> None:
    """Print text as it is, and a table to fit the terminal. What is `aside` goes to stderr."""
    if isinstance(message, str) or not is_renderable(message):
        print(message, file=sys.stderr if aside else sys.stdout, flush=True)
        return
    console = Console(markup=False, highlight=False, emoji=False, stderr=aside)
    if not console.is_terminal:
        console.width = LOG_WIDTH
    console.print(message)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        aside = record.levelno >= logging.WARNING or record.name == progress.log.name
        show(record.getMessage() if record.args else record.msg, aside=aside)


@contextmanager
def printing_the_log() -> Iterator[None]:
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    # detectron2's anchor grid relies on a default that torch means to drop.
    warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")

    log, printer = logging.getLogger("cxrgate"), _Printer()
    level, propagates = log.level, log.propagate
    log.addHandler(printer)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with progress.drawing_bars(sys.stderr.isatty()):
            yield
    finally:
        log.removeHandler(printer)
        log.setLevel(level)
        log.propagate = propagates


def quieten_loaded_libraries() -> None:
    for name in TALKATIVE:
        logging.getLogger(name).setLevel(logging.WARNING)
