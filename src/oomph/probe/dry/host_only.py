"""Tells lines that work on NumPy's arrays and plain values alone, as a score's do, and so reach no device."""

import ast
import builtins
from types import FunctionType, ModuleType
from typing import Any, Dict, List

from .rehearsal.values import is_plain
from .syntax import Sources

_DEEPEST = 3


def is_host_only(statements: List[Any], values: Dict[str, Any], sources: Sources, depth: int = 0) -> bool:
    """`values` has what each name stands for."""
    parts = [part for statement in statements for part in ast.walk(statement)]
    if any(isinstance(part, (ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal)) for part in parts):
        return False
    names = [part for part in parts if isinstance(part, ast.Name)]
    own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    for name in {name.id for name in names}:
        if name in values and not _is_on_the_host(values[name], sources, depth):
            return False
        if name not in values and name not in own and (name in ("eval", "exec") or not hasattr(builtins, name)):
            return False
    return True


def _is_on_the_host(value: Any, sources: Sources, depth: int) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] in ("numpy", "math")
    if type(value) is FunctionType:
        function = sources.function(value.__code__)
        if function is None or depth >= _DEEPEST or value.__closure__ or not is_plain(value.__defaults__):
            return False
        given = dict.fromkeys(value.__code__.co_varnames)  # by a caller that has only such values to give
        return is_host_only(function.body, {**value.__globals__, **given}, sources, depth + 1)
    return type(value).__module__ == "numpy" or is_plain(value)
