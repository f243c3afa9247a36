"""Pickling a call, and noting the modules that it will need."""

import io
import marshal
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from idlepool.submitter.executor.imports import Import, imports_of_code


class Pickled(NamedTuple):
    content: bytes
    needs: frozenset[Import]


class _NotingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.needs: set[Import] = set()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):
            with suppress(ValueError):  # cloudpickle's own way drops the file's name, which tracebacks need.
                return marshal.loads, (marshal.dumps(thing),)
        reduced = super().reducer_override(thing)
        module = None
        if isinstance(thing, ModuleType):
            module = thing.__name__
        elif reduced is NotImplemented and callable(thing) and hasattr(thing, "__name__"):  # It goes by its name.
            module = getattr(thing, "__module__", None) or type(thing).__module__
        if isinstance(module, str) and module.partition(".")[0] not in cloudpickle.list_registry_pickle_by_value():
            self.needs.add(Import(module, True))
        if isinstance(thing, FunctionType):
            # Only `fn` itself is sure to be called.
            self.needs.update(Import(each.module, False) for each in _imports(thing.__code__))
        return reduced


def pickled(thing: object) -> Pickled:
    file = io.BytesIO()
    pickler = _NotingPickler(file)
    pickler.dump(thing)
    if isinstance(thing, FunctionType):
        pickler.needs.update(_imports(thing.__code__))
    return Pickled(file.getvalue(), frozenset(pickler.needs))


@lru_cache(maxsize=1024)
def _imports(code: CodeType) -> tuple[Import, ...]:
    return tuple(imports_of_code(code))
