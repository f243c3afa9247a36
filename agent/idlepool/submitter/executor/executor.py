"""`idlepool.Executor`."""

import concurrent.futures
import concurrent.futures.thread  # Its exit handler must run after ours: submitting may need a thread pool.
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from itertools import islice
from numbers import Integral
from typing import Any, Literal, ParamSpec, TypeVar

from idlepool import clock
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.api.exceptions import in_public_terms
from idlepool.submitter.api.pool import home_at
from idlepool.submitter.executor.calls import Call
from idlepool.submitter.executor.dispatcher import Dispatcher
from idlepool.submitter.executor.packages import Packages
from idlepool.submitter.executor.pickling import pickled
from idlepool.submitter.executor.recipe import Recipe

P = ParamSpec("P")
T = TypeVar("T")
_Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_dispatchers: weakref.WeakSet[Dispatcher] = weakref.WeakSet()


class Executor(concurrent.futures.Executor):
    """Runs each call as a job. Results are unpickled, so the caller trusts the pool's machines.

    Jobs bring this Python's minor version and `packages`, at the versions installed here, unless `bring_python` is
    false. The caller's own modules are found and sent; `modules` names any that are imported by a computed name.
    `cpus`, `memory`, `disk` and `gpus` are each job's requests, and `commands` are further submit commands.
    A call that is evicted runs again from its start.
    """

    def __init__(
        self,
        *,
        packages: Iterable[str] = (),
        modules: Iterable[str] = (),
        cpus: int | None = None,
        memory: str | None = None,
        disk: str | None = None,
        gpus: int | None = None,
        commands: Mapping[str, object] | None = None,
        bring_python: bool = True,
        home: str | os.PathLike[str] | None = None,
    ) -> None:
        for name, size in (("memory", memory), ("disk", disk)):
            if size is not None and (not isinstance(size, str) or size.strip().isdigit()):
                raise ValueError(f"{name} needs its unit, as in '2GB', and {size!r} has none")
        if isinstance(modules, str):
            raise TypeError(f"modules must be a list, such as [{modules!r}]")
        requests = {"request_cpus": cpus, "request_memory": memory, "request_disk": disk, "request_gpus": gpus}
        asked = {name: value for name, value in requests.items() if value is not None}
        self._recipe = Recipe(Packages(packages), {**(commands or {}), **asked}, brings_python=bring_python)
        for module in modules:
            self._recipe.modules.add_named(module)
        its_home = home_at(home)
        with in_public_terms():
            self._dispatcher = Dispatcher(its_home, PoolClient(its_home), self._recipe)
        self._packing = threading.Lock()
        self._last_function = b""
        _dispatchers.add(self._dispatcher)
        weakref.finalize(self, self._dispatcher.close)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """The call is pickled now. Its future can be cancelled until it is done, even while it runs."""
        return self._schedule(fn, [[(args, kwargs)]], are_chunks=False)[0]

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """The results in order. Each job makes `chunksize` calls. An iterator that ends early cancels the rest.

        With `buffersize`, only that many jobs are out ahead of the results, and the items are read as they are needed.
        """
        for name, size in (("chunksize", chunksize), ("buffersize", 1 if buffersize is None else buffersize)):
            if not isinstance(size, Integral) or size < 1:
                raise ValueError(f"{name} must be a whole number, 1 or more, not {size!r}")
        deadline = None if timeout is None else clock.steady() + timeout
        calls: Iterator[_Arguments] = ((args, {}) for args in zip(*iterables, strict=False))
        chunks = iter(lambda: list(islice(calls, chunksize)), [])
        first = self._schedule(fn, islice(chunks, buffersize), are_chunks=True)
        later = (self._schedule(fn, [chunk], are_chunks=True)[0] for chunk in chunks)
        return _results(deque(first), later, deadline)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """`cancel_futures` cancels the calls that are not running. Ctrl-C during the wait cancels all."""
        self._dispatcher.close()
        if cancel_futures:
            self._dispatcher.cancel(running_too=False)
        if wait:
            _wait_for(self._dispatcher)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> Literal[False]:
        if kind and issubclass(kind, KeyboardInterrupt | SystemExit):
            self._dispatcher.close()
            self._dispatcher.cancel(running_too=True)
        self.shutdown()
        return False

    def _schedule(
        self, fn: Callable[..., Any], chunks: Iterable[list[_Arguments]], *, are_chunks: bool
    ) -> list[Future[Any]]:
        if not callable(fn):
            raise TypeError(f"{fn!r} is not callable")
        name = getattr(fn, "__qualname__", type(fn).__qualname__).rpartition("<locals>.")[2]
        function, needs = pickled(fn)
        with self._packing:
            self._recipe.modules.add(needs, name)
            if function == self._last_function:  # A loop of submits keeps one copy.
                function = self._last_function
            self._last_function = function
        calls = []
        for chunk in chunks:
            arguments, needs = pickled(chunk)
            with self._packing:
                self._recipe.modules.add(needs, f"an argument of {name}")
            calls.append(Call(function, arguments, len(chunk), are_chunks))
        self._dispatcher.add(calls)
        return [call.future for call in calls]


def _results(futures: deque[Future[Any]], later: Iterator[Future[Any]], deadline: float | None) -> Iterator[Any]:
    try:
        while futures:
            values, failure = futures[0].result(None if deadline is None else deadline - clock.steady())
            futures.popleft()
            if failure is None:
                futures.extend(islice(later, 1))
            yield from values
            if failure is not None:
                raise failure
    finally:
        for future in futures:
            future.cancel()


def _wait_for(dispatcher: Dispatcher) -> None:
    try:
        dispatcher.join()
    except KeyboardInterrupt:
        dispatcher.cancel(running_too=True)
        dispatcher.join()
        raise


def _at_exit() -> None:
    """Like any executor's, the calls are waited for, unless the program is ending on an exception."""
    dispatchers = list(_dispatchers)
    for dispatcher in dispatchers:
        dispatcher.close()
        if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
            dispatcher.cancel(running_too=True)
    for dispatcher in dispatchers:
        _wait_for(dispatcher)


# The hook of the standard library's own executors. By the time of `atexit`, no thread can be started.
threading._register_atexit(_at_exit)  # type: ignore[attr-defined]
