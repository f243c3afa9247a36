"""The program of an Executor's job: `worker.py NUMBER FUNCTION_FILE VERSION`. It needs nothing of idlepool.

NUMBER.calls holds a pickled list of (args, kwargs). NUMBER.result gets one record after another, each a pickled tuple:
("value", pickle) for each call that returns, and for the first that does not
("error", pickle or None, summary, traceback).
"""

from __future__ import annotations

import os
import pickle
import sys
import threading
import traceback
import types
import zipfile
from collections.abc import Iterator

_MODULES = ".idlepool-modules"
_LINGERING_SECONDS = 2


class _AbsentLibrary(types.ModuleType):
    """Stands in for idlepool, so that the module that makes the Executor can be imported for its functions."""

    __path__: list[str] = []  # noqa: RUF012

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)

        def refuse(*_: object, **__: object) -> None:
            guard = 'Put the code that uses it under `if __name__ == "__main__":`, or in a function.'
            raise RuntimeError(f"idlepool.{name} cannot be used in a job. {guard}")

        return type(name, (Exception,), {"__init__": refuse})


def _records(number: str, function_file: str, version: str) -> Iterator[tuple[object, ...]]:
    own = "{}.{}".format(*sys.version_info)
    if own != version:
        cause = f"the caller runs Python {version} and this machine {own}, which cannot read its functions"
        yield "error", None, f"{cause}. Leave bring_python=True.", ""
        return
    with zipfile.ZipFile("modules.zip") as modules:
        modules.extractall(_MODULES)
    sys.path.insert(0, os.path.abspath(_MODULES))
    sys.modules["idlepool"] = _AbsentLibrary("idlepool")
    import cloudpickle

    try:
        with open(function_file, "rb") as first, open(f"{number}.calls", "rb") as second:
            function, calls = pickle.load(first), pickle.load(second)
        for args, kwargs in calls:
            value = function(*args, **kwargs)
            try:
                record = "value", cloudpickle.dumps(value)
            except Exception as failure:
                yield "error", None, f"the result, a {type(value).__name__}, cannot be pickled: {failure}", ""
                return
            yield record
    except BaseException as raised:
        below = raised.__traceback__ and raised.__traceback__.tb_next
        story = "".join(traceback.format_exception(type(raised), raised, below))
        try:
            pickled = cloudpickle.dumps(raised)
        except Exception:
            pickled = None
        yield "error", pickled, "".join(traceback.format_exception_only(type(raised), raised)).strip(), story


def _main() -> None:
    number, function_file, version = sys.argv[1:]
    del sys.argv[1:]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    # Made first: a job that dies without its output would be held for that, and the true cause hidden.
    with open(f"{number}.result", "wb") as results:
        for record in _records(number, function_file, version):
            pickle.dump(record, results, 4)
            results.flush()
    # Python would wait for ever for a thread or process that a call has left running.
    ending = threading.Timer(_LINGERING_SECONDS, os._exit, [0])
    ending.daemon = True
    ending.start()


if __name__ == "__main__":
    _main()
