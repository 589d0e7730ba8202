"""The one-line repair for a variable that keeps each step's autograd history: detach what is added to it.

The repair changes no gradient unless what is kept goes into a loss, or the job asks to differentiate a graph again.
What is left to show is that the thing detached is a tensor.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from oomph.model.edit import Edit, Splice, shown_path
from oomph.model.site import Site
from oomph.stacks.script import Script, called_name, script_at

_DIFFERENTIATES_AGAIN = re.compile(r"(?:retain|create)_graph(?!\s*=\s*False)")
_ADDS = ("append", "appendleft", "add", "extend", "insert", "put")
_KEEPS_HISTORY = ("mean", "sum", "cpu", "float", "double", "clone", "to", "unsqueeze", "view", "reshape")
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Symbol = tuple[ast.AST | None, str]  # a variable and its scope, or with none an attribute or a call


def detached(site: Site, holder: str, paths: Sequence[str]) -> Edit | None:
    """`site` adds to the variable `holder`. `paths` are the job's sources, where a helper's callers may be."""
    script = script_at(site.file)
    statement = _statement_at(script, site) if script else None
    if script is None or statement is None or _DIFFERENTIATES_AGAIN.search(script.text.contents):
        return None
    scope, added = _scope_of(script, statement), _added_by(statement)
    losses = _losses_in(scope)
    if added is None or _goes_into_a_loss(script, holder.rpartition(".")[2], scope):
        return None
    parameters = _parameters(scope) & {name.id for name in _live_names(added)}
    splices = _detach_losses(script, added, losses)
    if not splices and parameters and isinstance(scope, _Function):
        splices = list(_at_callers(scope, parameters, [site.file, *paths]))
    elif not splices and isinstance(statement, ast.AugAssign) and isinstance(added, ast.Name | ast.Call | ast.BinOp):
        splices = [_detach(script, added)] if _starts_as_a_number(scope, statement.target) else []
    if not splices:
        return None
    places = dict.fromkeys(map(_place_of, splices))
    return Edit(tuple(splices), says=f"{splices[0].new} at {', '.join(places)}")


def _place_of(splice: Splice) -> str:
    line = splice.text.line_at(splice.start)
    return f"{shown_path(splice.text.path)}:{line}"


def _statement_at(script: Script, site: Site) -> ast.stmt | None:
    """Only if the line still reads as it did in the run."""
    statements = [
        node
        for node in ast.walk(script.tree)
        if isinstance(node, ast.Assign | ast.AugAssign | ast.Expr)
        and node.lineno <= site.line <= (node.end_lineno or 0)
        and _added_by(node)
    ]
    if len(statements) != 1 or not site.code:
        return None
    line = script.text.contents[script.line_start(site.line) : script.line_end(site.line)]
    return statements[0] if line.strip().startswith(site.code) else None


def _added_by(statement: ast.stmt) -> ast.expr | None:
    if isinstance(statement, ast.Assign | ast.AugAssign):
        return statement.value
    call = statement.value if isinstance(statement, ast.Expr) else None
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr in _ADDS and call.args:
        return call.args[-1]
    return None


def _scope_of(script: Script, node: ast.AST) -> ast.AST:
    return next((outer for outer in script.ancestors(node) if isinstance(outer, _Function)), script.tree)


def _parameters(scope: ast.AST) -> set[str]:
    if not isinstance(scope, _Function):
        return set()
    return {parameter.arg for parameter in (*scope.args.args, *scope.args.kwonlyargs)} - {"self"}


def _starts_as_a_number(scope: ast.AST, total: ast.expr) -> bool:
    """Then what += adds to it, if that has a history, is one tensor and not a list of them."""
    for node in ast.walk(scope):
        if isinstance(node, ast.Assign):
            for target in node.targets:
                pairs = zip(getattr(target, "elts", [target]), getattr(node.value, "elts", [node.value]), strict=False)
                if any(ast.unparse(a) == ast.unparse(total) and isinstance(b, ast.Constant) for a, b in pairs):
                    return True
    return False


def _differentiated_in(scope: ast.AST) -> Iterator[ast.expr]:
    for node in ast.walk(scope):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr.endswith("backward"):
            yield node.args[0] if node.args else node.func.value
        elif isinstance(node, _Function) and node.name == "training_step":
            yield from _returned_by(node)


def _returned_by(function: ast.AST) -> list[ast.expr]:
    return [node.value for node in ast.walk(function) if isinstance(node, ast.Return) and node.value]


def _losses_in(scope: ast.AST) -> set[str]:
    """The names that are differentiated there, and so are tensors, unless they are also given something else."""
    names = set(filter(None, map(_leading_name, _differentiated_in(scope))))
    if getattr(scope, "name", "") == "training_step":  # which may return a dict
        names = {name for name in names if name.endswith("loss")}
    for node in ast.walk(scope):
        if isinstance(node, ast.Assign) and _is_no_tensor(node.value):
            names -= {target.id for target in node.targets if isinstance(target, ast.Name)}
    return names


def _is_no_tensor(value: ast.expr) -> bool:
    is_converted = isinstance(value, ast.Call) and called_name(value) in ("item", "numpy", "tolist", "dict")
    is_float = isinstance(value, ast.Call) and isinstance(value.func, ast.Name) and value.func.id == "float"
    return is_converted or is_float or isinstance(value, ast.Dict | ast.List | ast.Tuple)


def _goes_into_a_loss(script: Script, name: str, scope: ast.AST) -> bool:
    """Whether anything that is differentiated is made from this variable or attribute, by statements in any order."""
    feeds: dict[_Symbol, set[_Symbol]] = {}
    for node in ast.walk(script.tree):
        if isinstance(node, _Function):
            feeds.setdefault((None, f"{node.name}()"), set()).update(_symbols_in(script, _returned_by(node)))
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.For):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            given = _symbols_in(script, [node.iter if isinstance(node, ast.For) else node.value])
            for target in _symbols_in(script, targets):
                feeds.setdefault(target, set()).update(given)
    reached = list(_symbols_in(script, _differentiated_in(script.tree)))
    for symbol in reached:
        reached += feeds.pop(symbol, ())
    return (scope, name) in reached or (None, name) in reached


def _symbols_in(script: Script, values: Iterable[ast.expr]) -> set[_Symbol]:
    symbols: set[_Symbol] = set()
    for node in (node for value in values for node in ast.walk(value)):
        if isinstance(node, ast.Call):
            symbols.add((None, f"{called_name(node)}()"))
        elif isinstance(node, ast.Attribute) and getattr(script.parents[node], "func", None) is not node:
            symbols.add((None, node.attr))
        elif isinstance(node, ast.Name) and node.id != "self":
            symbols.add((_scope_of(script, node), node.id))
    return symbols


def _leading_name(node: ast.expr) -> str | None:
    """The `loss` of `loss / 4`, `loss.mean()` or `scaler.scale(loss)`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return _leading_name(node.left)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr == "scale" and node.args:
            return _leading_name(node.args[0])
        return _leading_name(node.func.value) if node.func.attr in ("mean", "sum") else None
    return node.id if isinstance(node, ast.Name) else None


def _live_names(node: ast.AST) -> Iterator[ast.Name]:
    """Those whose history can reach the value: not the `loss` of `loss.item()`, or the `x` of `len(x)`."""
    if isinstance(node, ast.Name):
        yield node
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in ("len", "float", "int"):
        return
    elif not isinstance(node, ast.Attribute) or node.attr in _KEEPS_HISTORY:
        for child in ast.iter_child_nodes(node):
            yield from _live_names(child)


def _detach_losses(script: Script, value: ast.expr, losses: set[str]) -> list[Splice]:
    return [_detach(script, name) for name in _live_names(value) if name.id in losses]


def _detach(script: Script, node: ast.expr) -> Splice:
    source = script.code(node)
    return script.replacing(node, f"({source}).detach()" if isinstance(node, ast.BinOp) else f"{source}.detach()")


def _at_callers(helper: _Function, parameters: set[str], paths: Sequence[str]) -> Iterator[Splice]:
    """A meter is also given plain numbers, so the repair goes where it is given a loss."""
    order = [parameter.arg for parameter in helper.args.args if parameter.arg != "self"]
    scripts = {
        script.text.path: script for script in map(script_at, paths) if script and helper.name in script.text.contents
    }
    if any(_DIFFERENTIATES_AGAIN.search(script.text.contents) for script in scripts.values()):
        return
    for script in scripts.values():
        for call in ast.walk(script.tree):
            if isinstance(call, ast.Call) and called_name(call) == helper.name:
                given = [*zip(order, call.args, strict=False), *((word.arg, word.value) for word in call.keywords)]
                losses = _losses_in(_scope_of(script, call))
                for name, value in given:
                    yield from _detach_losses(script, value, losses) if name in parameters else ()
