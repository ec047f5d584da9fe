"""Map a function over items in other processes, with a bound on the results that wait."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor

AHEAD_PER_PROCESS = 2


def map_ahead[T, R](
    function: Callable[[T], R], items: Iterable[T], *, processes: int
) -> Iterator[R]:
    """Yield `function(item)` for each item, in order. With 0 `processes`, this one does the work.

    `Executor.map` and joblib run on however slowly their results are taken, and would fill the
    memory with decoded films. This stays a few items ahead.
    """
    if not processes:
        yield from map(function, items)
        return
    waiting: deque[Future[R]] = deque()
    with ProcessPoolExecutor(processes) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > AHEAD_PER_PROCESS * processes:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
