"""Telling one version of a user's function from another, by the code that it can reach."""

import ast
import inspect
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from types import ModuleType
from typing import Any

from .digest import digest
from .plugins import FunctionRef, modules_beside
from .sections import Section


def code_digests(settings: Any) -> dict[str, int]:
    """For each of a user's functions among the settings that shape a stage, by its name."""
    if isinstance(settings, FunctionRef):
        return {str(settings): code_digest(settings)} if ":" in settings else {}
    if not isinstance(settings, dict):
        return {}
    unused = settings.unused if isinstance(settings, Section) else ()
    parts = (part for key, value in settings.items() if key not in unused for part in (key, value))
    return {name: found for part in parts for name, found in code_digests(part).items()}


def code_digest(name: FunctionRef) -> int:
    """Comments, layout and the module's other functions change nothing. Installed libraries are not read."""
    name.load()
    module, _, function = name.partition(":")
    beside = {each.__name__ for each in modules_beside(module)}
    if module.partition(".")[0] not in beside:
        return 0
    return digest(list(_reachable(sys.modules[module], function.partition(".")[0], beside, set())))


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
