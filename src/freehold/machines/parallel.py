"""Do a few slow things at once, such as requests to the bucket, with a bound on their memory."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

Start = Callable[[Callable[[], None]], None]

_AT_ONCE = 8


@contextmanager
def in_parallel() -> Iterator[Start]:
    """Yield a function that starts work in a thread. The block ends when all of it has."""
    started = deque[Future[None]]()
    with ThreadPoolExecutor(_AT_ONCE, "bucket") as threads:

        def start(work: Callable[[], None]) -> None:
            started.append(threads.submit(work))
            if len(started) >= _AT_ONCE:
                started.popleft().result()

        yield start
        for future in started:
            future.result()
