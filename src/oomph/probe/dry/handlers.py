"""Finds the `except` that would catch an out-of-memory error, were one raised now, and reads what it would do."""

import ast
import functools
import linecache
import re
from typing import Any, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from ..core import sites
from .ledger import Place

Stack = Tuple[Place, ...]  # innermost first

_CATCH_IT = ("RuntimeError", "Exception", "BaseException")
_NAMES_IT = re.compile(r"out.?of.?memory|(?<![a-z])oom(?![a-z])", re.I)
_EXITS = ("exit", "quit", "_exit")
_SCALINGS = (ast.FloorDiv, ast.Div, ast.Mult, ast.RShift)
_LOOPS = (ast.For, ast.While)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_PACKAGE = re.compile(r"-packages[/\\](\w+)")


class Handler(NamedTuple):
    users_place: Optional[Place]  # the `except`, or the line that called the library that has it
    library: Optional[str]
    adapts: bool  # it changes something and tries again. Otherwise the job goes on without the work that failed


def stack_of(frame: Any) -> Stack:
    places = []
    while frame is not None:
        places.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return tuple(places)


@functools.lru_cache(maxsize=4096)
def handler_in(stack: Stack) -> Optional[Handler]:
    """None if the error would end the job, or only be reported."""
    for depth, (file, line) in enumerate(stack):
        found = None if file.startswith(sites.PROBE) else _handler_at(file, line)
        if found is None:
            continue
        if sites.is_users(file):
            return Handler((file, found[0]), None, found[1])
        package = _PACKAGE.search(file)
        return Handler(sites.innermost(stack[depth:][::-1]), package.group(1) if package else None, found[1])
    return None


@functools.lru_cache(maxsize=4096)
def adapting_handler_in(stack: Stack) -> Optional[Handler]:
    """It may be further out than one that only saves a small part of the step."""
    handlers = (handler_in(stack[depth:]) for depth, place in enumerate(stack) if not depth or _handler_at(*place))
    return next((handler for handler in handlers if handler and handler.adapts), None)


@functools.lru_cache(maxsize=16384)
def _handler_at(file: str, line: int) -> Optional[Tuple[int, bool]]:
    """Its line, and whether it adapts."""
    for statement, loop in reversed(_tries_in(file)):
        if not statement.body[0].lineno <= line <= statement.body[-1].end_lineno:
            continue
        handler = next(filter(_catches, statement.handlers), None)
        if handler is None or _passes_it_on(handler):
            continue
        adapts = _adapts(statement, handler, loop, line)
        if loop is not None or _NAMES_IT.search(ast.dump(handler)) or (adapts and sites.is_users(file)):
            return handler.lineno, adapts
    return None


@functools.lru_cache(maxsize=None)
def _tries_in(file: str) -> List[Tuple[Any, Any]]:
    """Each `try`, outer ones first, with the loop around it."""
    text = "".join(linecache.getlines(file))
    try:
        return list(_tries_under(ast.parse(text), None)) if "except" in text else []
    except (SyntaxError, ValueError, RecursionError):
        return []


def _tries_under(node: Any, loop: Any) -> Iterator[Tuple[Any, Any]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Try):
            yield child, loop
        if not isinstance(child, ast.expr):
            around = child if isinstance(child, _LOOPS) else None if isinstance(child, _SCOPES) else loop
            yield from _tries_under(child, around)


def _last_name(node: Any) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _catches(handler: Any) -> bool:
    if handler.type is None:
        return True
    names = map(_last_name, getattr(handler.type, "elts", [handler.type]))
    return any(name in _CATCH_IT or _NAMES_IT.search(name) for name in names)


def _within(statements: Sequence[Any], kinds: Any) -> List[Any]:
    return [node for statement in statements for node in ast.walk(statement) if isinstance(node, kinds)]


def _passes_it_on(handler: Any) -> bool:
    last = handler.body[-1]
    exits = _last_name(getattr(getattr(last, "value", None), "func", None)) in _EXITS
    return (exits or isinstance(last, ast.Raise)) and not _within(handler.body, (ast.Continue, ast.Break, ast.Return))


def _called_in(statements: Sequence[Any]) -> Set[str]:
    return {_last_name(call.func) for call in _within(statements, ast.Call)}


def _names_in(statements: Sequence[Any], use: Any) -> Set[str]:
    return {_last_name(node) for node in _within(statements, (ast.Name, ast.Attribute)) if isinstance(node.ctx, use)}


def _changes_a_setting(assignment: Any, attempt: Sequence[Any]) -> bool:
    """It scales a number, or sets what the attempt reads. A count of failures, or a stand-in result, does neither."""
    if isinstance(assignment, ast.AugAssign):
        return isinstance(assignment.op, _SCALINGS)
    targets = _names_in(assignment.targets, ast.Store)
    scalings = [node for node in _within([assignment], ast.BinOp) if isinstance(node.op, _SCALINGS)]
    settings = _names_in(attempt, ast.Load) - _names_in(attempt, ast.Store)
    is_cleared = isinstance(assignment.value, ast.Constant) and assignment.value.value is None
    return bool(targets & _names_in(scalings, ast.Load)) or (bool(targets & settings) and not is_cleared)


def _adapts(statement: Any, handler: Any, loop: Any, line: int) -> bool:
    """Where that is unclear it is taken not to, which is a doubt."""
    if loop is not None:
        later = [found for found in loop.body if found.lineno > statement.end_lineno]
        after_success = [statement.body[-1], *statement.orelse, *later[:1]]
        if any(isinstance(found, (ast.Break, ast.Return)) for found in after_success):
            return True  # it tries until it succeeds
        if _within(handler.body, ast.Break):
            return True  # or until it fails
    if any(_changes_a_setting(found, statement.body) for found in _within(handler.body, (ast.Assign, ast.AugAssign))):
        return True
    calls = [call for call in _within(statement.body, ast.Call) if call.lineno <= line <= call.end_lineno]
    failed = {_last_name(call.func) for call in calls[:1]}
    return bool(failed & _called_in(handler.body))  # it does the same work another way
