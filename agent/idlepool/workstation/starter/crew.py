"""Threads for work that may stall. There is no limit on their number, and none delays the agent's exit."""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

_LINGER_SECONDS = 1

Task = Callable[[], None]


class Crew:
    """A thread waits a moment for more work, since a new one costs more than most tasks do."""

    def __init__(self, prepare: Task = lambda: None) -> None:
        """Each thread calls `prepare` first."""
        self._prepare = prepare
        self._waiting: list[SimpleQueue[Task]] = []
        self._lock = threading.Lock()

    def begin(self, task: Task) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.pop().put(task)
                return
        inbox: SimpleQueue[Task] = SimpleQueue()
        inbox.put(task)
        threading.Thread(target=self._work, args=(inbox,), daemon=True).start()

    def _work(self, inbox: SimpleQueue[Task]) -> None:
        self._prepare()
        while self._do_next(inbox):
            with self._lock:
                self._waiting.append(inbox)

    def _do_next(self, inbox: SimpleQueue[Task]) -> bool:
        try:
            task = inbox.get(timeout=_LINGER_SECONDS)
        except Empty:
            with self._lock:
                if inbox in self._waiting:
                    self._waiting.remove(inbox)
                    return False
            task = inbox.get()  # It came just then.
        task()
        return True
