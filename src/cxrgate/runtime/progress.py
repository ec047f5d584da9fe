"""Progress for long work: an occasional line in the log, or a bar if the program asks for them."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import track

SECONDS_BETWEEN_LINES = 20

log = logging.getLogger("cxrgate.progress")
_draws_bars = ContextVar("draws_bars", default=False)


@contextmanager
def drawing_bars(wanted: bool) -> Iterator[None]:
    token = _draws_bars.set(wanted)
    try:
        yield
    finally:
        _draws_bars.reset(token)


def with_progress[T](items: Iterable[T], description: str, *, total: int) -> Iterator[T]:
    if _draws_bars.get():
        yield from track(items, description, total, console=Console(stderr=True), transient=True)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            log.info(f"{description}: {done:,} of {total:,}")
            last_line = time.monotonic()
        yield item
