"""Functions on a job's Arguments and Environment. Version 2 of their syntax groups with single quotes; 1 cannot."""

import re
from collections.abc import Iterable
from typing import Any

from idlepool.classad.functions.registry import ERROR_FIRST, WrongArgument, built_in, require
from idlepool.classad.functions.strings import joined
from idlepool.classad.scope import Members, Scope
from idlepool.classad.values import UNDEFINED


def _words(scope: Scope, text: Any) -> list[str]:
    require(str, text)
    scope.run.spend(len(text) // 2)
    if text.count("'") % 2:
        raise WrongArgument
    words = re.findall(r"(?a)(?:'[^']*+'|[^\s']++)++", text)
    return [re.sub(r"'((?:[^']|'')*+)'", lambda quoted: quoted[1].replace("''", "'"), word) for word in words]


def _line(scope: Scope, words: Iterable[str]) -> str:
    quoted = []
    for word in words:
        scope.run.spend(4 + len(word) // 2)
        quoted.append(re.sub(r"(?a)[\s']+", lambda run: "'" + run[0].replace("'", "''") + "'", word) or "''")
    return joined(scope, " ", quoted)


def _is_old_syntax(version: Any) -> bool:
    if type(version) is not int or version not in (1, 2):
        raise WrongArgument
    return version == 1


@built_in("argsToList")
def _args_to_list(scope: Scope, text: Any, version: Any = 2) -> list[str]:
    require(str, text)
    return re.findall(r"(?a)\S+", text) if _is_old_syntax(version) else _words(scope, text)


@built_in("listToArgs")
def _list_to_args(scope: Scope, members: Any, version: Any = 2) -> str:
    require(Members, members)
    words = list(members)
    require(str, *words)
    if not _is_old_syntax(version):
        return _line(scope, words)
    line = joined(scope, " ", words)
    if any(re.search(r"(?a)\s", word) for word in words):
        raise WrongArgument
    return line


def _environment(scope: Scope, settings: Iterable[str]) -> str:
    variables = {}
    for setting in settings:
        name, equals, _ = setting.partition("=")
        if not name or not equals:
            raise WrongArgument
        variables[name] = setting
    return _line(scope, [variables[name] for name in sorted(variables)])


@built_in("envV1ToV2", ERROR_FIRST)
def _env_v1_to_v2(scope: Scope, text: Any) -> str:
    require(str, text)
    scope.run.spend(len(text) // 2)
    return _environment(scope, [setting.lstrip() for setting in text.split(";") if setting.strip()])


@built_in("mergeEnvironment")
def _merge_environment(scope: Scope, *texts: Any) -> str:
    return _environment(scope, [word for text in texts if text is not UNDEFINED for word in _words(scope, text)])
