"""Lets a jitted step write over the arguments that every call of it replaces."""

import ast

from oomph.model.edit import Edit
from oomph.stacks.calls import UsersCall
from oomph.stacks.script import Script, called_name


def donating(script: Script) -> Edit | None:
    """None unless the file has one jitted function that is always called as `a, b, loss = step(a, b, batch)`."""
    found = [(name, jit, places) for name, jit in _jitted(script) if (places := _replaced_arguments(script, name))]
    if len(found) != 1:
        return None
    name, jit, places = found[0]
    says = f"donate_argnums={places} for {name}"
    if not isinstance(jit, ast.Call):  # a bare decorator
        jit_name, top = script.code(jit), script.statement_of(jit)
        new = script.replacing(jit, f"functools.partial({jit_name}, donate_argnums={places})")
        imports = [node for node in script.tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        first = next((node for node in imports if "__future__" not in script.code(node)), None)
        if first is None or script.start(top) < script.start(first):
            return None
        needs_import = script.name_for("functools") != "functools"
        return Edit((new, script.above(first, "import functools")) if needs_import else (new,), says=says)
    if any((keyword.arg or "").startswith("donate") for keyword in jit.keywords):
        return None
    added = UsersCall(script, jit, "jit", {}).setting("donate_argnums", places)
    return added and Edit(added.splices, says=says)


def _is_jit(node: ast.expr) -> bool:
    return ast.unparse(node) in ("jit", "jax.jit")


def _jitted(script: Script) -> list[tuple[str, ast.expr]]:
    found: list[tuple[str, ast.expr]] = []
    for node in ast.walk(script.tree):
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            outer = node.decorator_list[0]
            is_partial = (
                isinstance(outer, ast.Call) and called_name(outer) == "partial" and any(map(_is_jit, outer.args[:1]))
            )
            if is_partial or _is_jit(outer):
                found.append((node.name, outer))
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) and _is_jit(node.value.func):
            found += [(target.id, node.value) for target in node.targets if isinstance(target, ast.Name)]
    return found


def _replaced_arguments(script: Script, name: str) -> tuple[int, ...]:
    uses = [node for node in ast.walk(script.tree) if isinstance(node, ast.Name) and node.id == name]
    common: set[int] | None = None
    for use in uses:
        call = script.parents[use]
        if isinstance(use.ctx, ast.Store) or (isinstance(call, ast.Call) and _is_jit(call.func)):
            continue
        statement = script.parents[call]
        if not isinstance(call, ast.Call) or call.func is not use or not isinstance(statement, ast.Assign):
            return ()
        results = {node.id for node in ast.walk(statement.targets[0]) if isinstance(node, ast.Name)}
        given = {place: argument.id for place, argument in enumerate(call.args) if isinstance(argument, ast.Name)}
        places = {place for place, variable in given.items() if variable in results and not _is_kept(script, variable)}
        common = places if common is None else common & places
    return tuple(sorted(common or ()))


def _is_kept(script: Script, variable: str) -> bool:
    """As by `best = params`. A donated array is deleted, under whatever name it has."""
    for node in ast.walk(script.tree):
        if isinstance(node, ast.Name) and node.id == variable and isinstance(node.ctx, ast.Load):
            around, statement = script.parents[node], script.statement_of(node)
            is_held = isinstance(around, ast.Assign | ast.Tuple | ast.List | ast.Dict | ast.IfExp)
            is_added = isinstance(around, ast.Call) and called_name(around) in ("append", "add", "put", "copy", "dict")
            if is_added or (is_held and not isinstance(statement, ast.Return)):
                return True
    return False
