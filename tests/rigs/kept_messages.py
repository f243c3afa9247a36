"""Samples of everything that this release sends: each structure with only what it needs, and with all that it takes."""

import importlib
import inspect
import pkgutil
import re
from typing import get_args

import msgspec
from msgspec import inspect as shapes

from idlepool import protocol
from idlepool.formats import userlog
from idlepool.manager.server import ROUTES
from idlepool.protocol import versions

_NEVER_SENT = ("credentials", "invite", "grants")


def structures():
    """By the name under which their samples are kept."""
    names = [each.name for each in pkgutil.iter_modules(protocol.__path__) if each.name not in _NEVER_SENT]
    found = {
        f"{name}.{kind.__name__}": kind
        for name in names
        for kind in vars(importlib.import_module(f"idlepool.protocol.{name}")).values()
        if inspect.isclass(kind) and issubclass(kind, msgspec.Struct)
        if kind.__module__ == f"idlepool.protocol.{name}" and not kind.__name__.startswith("_")
    }
    return found | {f"userlog.{kind.__name__}": kind for kind in get_args(userlog.LogEvent)}


def samples():
    kinds = structures()
    return {
        "protocol": str(versions.SPOKEN),
        "routes": {
            route.path: {"role": route.roles and route.roles[-1], "body": _body_of(route)}
            for route in ROUTES
            if route.method == "POST" and "{" not in route.path
        },
        "structures": {
            name: {"least": _sample(shapes.type_info(kind), False), "most": _sample(shapes.type_info(kind), True)}
            for name, kind in kinds.items()
        },
    }


def _body_of(route):
    named = re.search(r"call\.body(?:_alone)?\(([\w.\[\]]+)", inspect.getsource(route.handler))
    return (
        _sample(shapes.type_info(eval(named[1], route.handler.__globals__)), False)
        if named and named[1] != "type"
        else None
    )


def _sample(shape, is_full):
    match shape:
        case shapes.Metadata():
            return _sample(shape.type, is_full)
        case shapes.StructType() | shapes.NamedTupleType():
            fields = {
                each.encode_name: _sample(each.type, is_full) for each in shape.fields if is_full or each.required
            }
            if isinstance(shape, shapes.NamedTupleType) or shape.array_like:
                return list(fields.values())
            return ({shape.tag_field: shape.tag} if shape.tag else {}) | fields
        case shapes.UnionType():
            return None if shape.includes_none and not is_full else _sample(shape.types[0], is_full)
        case shapes.ListType() | shapes.VarTupleType() | shapes.SetType() | shapes.FrozenSetType():
            return [_sample(shape.item_type, is_full)] * max(shape.min_length or 0, is_full)
        case shapes.TupleType():
            return [_sample(each, is_full) for each in shape.item_types]
        case shapes.DictType():
            return {str(_sample(shape.key_type, True)): _sample(shape.value_type, True)} if is_full else {}
        case shapes.StrType():
            return next(each for each in ("a" * n for n in (4, 8, 12, 16, 32, 64)) if _fits(each, shape))
        case shapes.IntType() | shapes.FloatType():
            return max(shape.ge or 0, 1)
        case shapes.EnumType():
            return next(iter(shape.cls)).value
        case shapes.LiteralType():
            return shape.values[0]
    return {shapes.BoolType: is_full, shapes.BytesType: "YQ==", shapes.AnyType: 1, shapes.NoneType: None}[type(shape)]


def _fits(text, shape):
    return len(text) >= (shape.min_length or 0) and re.search(shape.pattern or "", text)
