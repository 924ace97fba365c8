"""``Executor.map`` for endless or large results: only a few are made ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future


def read_ahead[Result](
    make: Callable[[int], Result], numbers: Iterable[int], workers: int, executor: Callable[[int], Executor]
) -> Iterator[Result]:
    """The results in order. With no workers, each is made when it is asked for."""
    if not workers:
        yield from map(make, numbers)
        return
    coming: deque[Future[Result]] = deque()
    with executor(workers) as pool:
        for number in numbers:
            coming.append(pool.submit(make, number))
            if len(coming) > workers:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
