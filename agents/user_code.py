"""Telling one version of a user's function from another, by the code that it can reach."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import resolve_name
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .digest import digest
from .plugins import FunctionRef, modules_beside
from .sections import Section


def code_digests(settings: Any) -> dict[str, int]:
    """For each of a user's functions among the settings that shape a stage, by its name."""
    if isinstance(settings, FunctionRef):
        return {str(settings): code_digest(settings)} if ":" in settings else {}
    if isinstance(settings, tuple):
        return code_digests(dict(enumerate(settings)))
    if not isinstance(settings, dict):
        return {}
    unused = settings.unused if isinstance(settings, Section) else ()
    parts = (part for key, value in settings.items() if key not in unused for part in (key, value))
    return {name: found for part in parts for name, found in code_digests(part).items()}


def code_digest(name: FunctionRef) -> int:
    """Comments, layout and the module's other functions change nothing. Installed libraries are not read."""
    if name.is_object:
        return digest(list(_compiled(name.load(), set())))
    name.load()
    module, _, function = name.partition(":")
    beside = {each.__name__ for each in modules_beside(module)}
    if module.partition(".")[0] not in beside:
        return 0
    return digest(list(_reachable(sys.modules[module], function.partition(".")[0], beside, set())))


def _compiled(value: Any, seen: set[int]) -> Iterator[str]:
    """A callable's bytecode, with the constants and the functions of its own module that it refers to."""
    if isinstance(value, str | bytes | int | float | re.Pattern | None):
        yield repr(value)
    elif id(value) not in seen:
        seen.add(id(value))
        for part in _parts(value):
            yield from _compiled(part, seen)


def _parts(value: Any) -> list[Any]:
    """Lists and dictionaries are left out, because they are as often a function's state as its settings."""
    match value:
        case tuple():
            return list(value)
        case frozenset():
            return sorted(map(repr, value))
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case partial():
            return [value.func, value.args, *value.keywords, *value.keywords.values()]
        case MethodType():
            return [value.__func__, value.__self__]
        case FunctionType():
            reached = [value.__globals__.get(name) for name in _names_in(value.__code__)]
            own = [each for each in reached if getattr(each, "__module__", None) in (None, value.__module__)]
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            keywords = (value.__kwdefaults__ or {}).values()
            return [value.__code__, value.__defaults__, *keywords, *own, *enclosed]
        case _ if callable(value) and not isinstance(value, type):
            return [type(value).__call__, *getattr(value, "__dict__", {}).values()]
    return []


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _reachable(module: ModuleType, function: str | None, beside: set[str], seen: set[str]) -> Iterator[str]:
    """The top-level statements that a function depends on, or all of them, and the neighbours they import."""
    seen.add(module.__name__)
    try:
        statements = ast.parse(inspect.getsource(module)).body
    except (OSError, TypeError):  # It has no source, as with a compiled module.
        return
    needed, kept = {function}, [] if function else statements
    while more := [each for each in statements if each not in kept and needed & _defined_by(each)]:
        kept += more
        needed |= {node.id for each in more for node in ast.walk(each) if isinstance(node, ast.Name)}
    for statement in kept:
        yield ast.unparse(statement)
        for name in _imported_by(statement, module):
            if name.partition(".")[0] in beside and name in sys.modules and name not in seen:
                yield from _reachable(sys.modules[name], None, beside, seen)


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return assigned | {(n.asname or n.name).partition(".")[0] for n in nodes if isinstance(n, ast.alias)}


def _imported_by(statement: ast.stmt, module: ModuleType) -> list[str]:
    """Only a statement that is itself an import counts. One inside a function may not have run yet."""
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    if isinstance(statement, ast.ImportFrom):
        source = resolve_name("." * statement.level + (statement.module or ""), module.__package__)
        return [source, *(f"{source}.{alias.name}" for alias in statement.names)]
    return []
