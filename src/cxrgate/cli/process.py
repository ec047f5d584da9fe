"""What only a program may do to its process: print, quieten libraries and tune the allocator."""

import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from rich.console import Console
from rich.protocol import is_renderable

from cxrgate.cli.options import with_option_names
from cxrgate.report.text import LOG_WIDTH
from cxrgate.runtime import progress

# These libraries read their settings when they are first loaded.
SETTINGS = {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow's own seven tries would keep a dead server's user waiting for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    # Loading a language model without its head is reported as if it were a fault.
    "TRANSFORMERS_VERBOSITY": "error",
}
# These set their own level when they are loaded.
TALKATIVE = ("lightning", "lightning.pytorch", "optuna")


def show_all(printout: Iterable[object]) -> None:
    for part in printout:
        show(part)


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
        message = record.getMessage() if record.args else record.msg
        show(with_option_names(message) if isinstance(message, str) else message, aside=aside)


def _is_news(record: logging.LogRecord) -> bool:
    """Drop timm's warning that a backbone has no use for its published head."""
    return not record.getMessage().startswith("Unexpected keys")


@contextmanager
def printing_the_log() -> Iterator[None]:
    """Print cxrgate's log, and quieten the libraries, while a command runs."""
    for name, value in SETTINGS.items():
        os.environ.setdefault(name, value)
    # detectron2's anchor grid relies on a default that torch means to drop.
    warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")
    logging.getLogger("timm.models._builder").addFilter(_is_news)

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


def tune_the_allocator() -> None:
    """Keep freed memory for reuse if torch is loaded, since only networks gain from that."""
    if "torch" in sys.modules:
        from cxrgate.runtime.hardware import keep_freed_memory

        keep_freed_memory()


def load(module: str) -> ModuleType:
    """Import one of our modules with the garbage collector paused, and quieten its libraries."""
    if module not in sys.modules:
        # Libraries make a million lasting objects, which the collector would keep searching.
        gc.disable()
        try:
            import_module(module)
        finally:
            gc.freeze()
            gc.enable()
    for name in TALKATIVE:
        logging.getLogger(name).setLevel(logging.WARNING)
    return sys.modules[module]
