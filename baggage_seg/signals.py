"""Let a long job end in good order on Ctrl-C or SIGTERM."""

import signal
import threading
from typing import Any


class StopRequest:
    """While it listens, the first signal only sets ``number``. A second one acts as it would have."""

    def __init__(self) -> None:
        self.number = 0
        self._earlier: dict[signal.Signals, Any] = {}

    def __enter__(self) -> StopRequest:
        if threading.current_thread() is threading.main_thread():  # Python lets no other listen
            self._earlier = {kind: signal.signal(kind, self._note) for kind in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        while self._earlier:
            signal.signal(*self._earlier.popitem())

    def _note(self, number: int, _: object) -> None:
        self.number = number
        self.__exit__()
