"""Progress for long work: a bar on a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import track

SECONDS_BETWEEN_LINES = 20


def with_progress[T](items: Iterable[T], description: str, *, total: int) -> Iterator[T]:
    if sys.stderr.isatty():
        yield from track(items, description, total, console=Console(stderr=True), transient=True)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            print(f"{description}: {done:,} of {total:,}", file=sys.stderr, flush=True)
            last_line = time.monotonic()
        yield item
