"""Pickling a call, noting the modules that it will need, and unpickling what comes back."""

import io
import marshal
import pickle
import weakref
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from idlepool.submitter.executor.imports import Import, imports_of_code

_sent_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
"""Those that went by value, by `id`."""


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
        if isinstance(thing, type) and reduced is not NotImplemented:
            _sent_classes[id(thing)] = thing
        module = None
        if isinstance(thing, ModuleType):
            module = thing.__name__
        elif reduced is NotImplemented and callable(thing) and hasattr(thing, "__name__"):  # It goes by its name.
            module = getattr(thing, "__module__", None) or type(thing).__module__
        if isinstance(module, str) and module.partition(".")[0] not in cloudpickle.list_registry_pickle_by_value():
            self.needs.add(Import(module, True))
        if isinstance(thing, FunctionType):
            # Only `fn` itself is sure to be called.
            self.needs.update(Import(each.module, False) for each in _imports_of(thing))
        return reduced


def pickled(thing: object) -> Pickled:
    file = io.BytesIO()
    pickler = _NotingPickler(file)
    pickler.dump(thing)
    if isinstance(thing, FunctionType):
        pickler.needs.update(_imports_of(thing))
    return Pickled(file.getvalue(), frozenset(pickler.needs))


class _SparingUnpickler(pickle.Unpickler):
    """cloudpickle would overwrite a class that comes back with the job's copy, whose methods see the job's globals."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if (module, name) == ("cloudpickle.cloudpickle", "_class_setstate"):
            return lambda kind, state: kind if id(kind) in _sent_classes else found(kind, state)
        return found


def unpickled(content: bytes) -> Any:
    return _SparingUnpickler(io.BytesIO(content)).load()


def _imports_of(function: FunctionType) -> tuple[Import, ...]:
    return _imports(function.__code__, function.__globals__.get("__package__") or "")


@lru_cache(maxsize=1024)
def _imports(code: CodeType, package: str) -> tuple[Import, ...]:
    return tuple(imports_of_code(code, package))
