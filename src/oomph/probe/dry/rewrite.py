"""Rewrites the user's source as it is compiled, so that its loops, branches and counters can be followed.

Line numbers are kept, and no file is changed.
"""

import ast
import re
from typing import Any, Callable, List, Optional, Sequence, Set, Tuple

from ..core.collector import collector_paused
from .branches import Branch, Branches, Test
from .syntax import COMPREHENSIONS, clauses_of, dotted_name, last_line_of, parameters_of, parsed, yields

HOOKS = "__oomph__"
_COMPILERS = re.compile(r"jit|vectorize|numba")  # they read a function's bytecode, and know only their own calls
_LEAVING = (ast.Break, ast.Continue, ast.Return, ast.Raise)


def rewritten(
    source: Any, path: str, branches: Branches, finish: Optional[Callable[[Any], None]] = None, flags: int = 0
) -> Any:
    """`finish` may change the tree further."""
    with collector_paused():
        tree = parsed(source, path)
        branches.add_module(path, source, tree.site)
        statements = _Statements(path, branches)
        statements.visit(tree)
        for call in tree.takers:
            if not any(first <= call.lineno <= last for first, last in statements.left_alone):
                call.func = hook("pull", call.func, call.site, call.func)
        if finish:
            finish(tree)
        return compile(tree, path, "exec", flags, dont_inherit=True)


def hook(name: str, like: ast.AST, *arguments: Any) -> Any:
    def located(node: Any) -> Any:
        return ast.copy_location(node, like)

    function = located(ast.Attribute(located(ast.Name(HOOKS, ast.Load())), name, ast.Load()))
    given: Any = [part if isinstance(part, ast.AST) else located(ast.Constant(part)) for part in arguments]
    return located(ast.Call(function, given, []))


def as_counted_loop(node: ast.While, turns: ast.expr, test: ast.expr) -> ast.AST:
    loop: Any = ast.parse("for __oomph_turn__ in ():\n if not 0: break").body[0]
    for part in ast.walk(loop):
        ast.copy_location(part, node.test)
    loop.iter, loop.body[0].test.operand = turns, test
    loop.body += node.body
    loop.orelse = node.orelse
    return ast.copy_location(loop, node)  # type: ignore[no-any-return]


class _Values(ast.NodeTransformer):
    """Has the values that may be a library's counter pass through `readings`."""

    def __init__(self, choice: Callable[[Any], Any]) -> None:
        self.parameters: Set[str] = set()
        self._is_compared, self._choice = False, choice

    def visit(self, node: Any) -> Any:
        if isinstance(node, (*COMPREHENSIONS, ast.Lambda, ast.JoinedStr)):
            return node
        if isinstance(node, ast.IfExp):
            return self._choice(node)
        outer = self._is_compared
        is_division = isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Mod, ast.FloorDiv))
        self._is_compared = outer or is_division or isinstance(node, ast.Compare)
        if isinstance(node, ast.Name):
            is_read = outer or node.id in self.parameters
        else:
            is_read = isinstance(node, (ast.Call, ast.Attribute, ast.Subscript))
            self._visit_parts(node)
        self._is_compared = outer
        if is_read and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return hook("compared" if outer else "read", node, node.site, node)
        return node

    def _visit_parts(self, node: Any) -> None:
        """What is called, indexed or asked for an attribute is no number itself."""
        field = {ast.Call: "func", ast.Attribute: "value", ast.Subscript: "value"}.get(type(node))
        if field is None:
            self.generic_visit(node)
            return
        owner = getattr(node, field)
        setattr(node, field, None)
        self.generic_visit(node)
        if isinstance(owner, ast.Call):
            owner = self.visit(owner)
        elif not dotted_name(owner) and not isinstance(owner, (*COMPREHENSIONS, ast.Lambda, ast.JoinedStr)):
            self._visit_parts(owner)
        setattr(node, field, owner)


class _Statements(ast.NodeTransformer):
    def __init__(self, path: str, branches: Branches) -> None:
        self._path, self._branches, self._values = path, branches, _Values(self._choice)
        self._parent: Optional[Branch] = None
        self._loop: Optional[str] = None
        self._function = ""
        self.left_alone: List[Tuple[int, int]] = []  # the first and last lines of such functions

    def _branch(self, name: str, body: Sequence[ast.stmt]) -> Branch:
        branch = self._branches.all[name] = Branch(self._path, body[0].lineno, last_line_of(body[-1]), self._parent)
        return branch

    def _block(self, body: List[ast.stmt], branch: Optional[Branch] = None) -> List[ast.stmt]:
        outer, self._parent = self._parent, branch or self._parent
        done = []
        for index, statement in enumerate(body):
            is_if = isinstance(statement, ast.If)
            done.append(self._if(statement, body[index + 1 :]) if is_if else self.visit(statement))
        self._parent = outer
        return done

    def generic_visit(self, node: Any) -> Any:
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return)) and node.value:
            node.value = self._values.visit(node.value)
        for name in ("body", "orelse", "finalbody"):
            if isinstance(getattr(node, name, None), list):
                setattr(node, name, self._block(getattr(node, name)))
        for part in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            self.generic_visit(part)
        for handler in getattr(node, "handlers", ()):
            if handler.type is None or dotted_name(handler.type) in ("StopIteration", "Exception"):
                self._branch(handler.site, [handler]).is_listed = False
                handler.body.insert(0, ast.copy_location(ast.Expr(hook("reach", handler, handler.site)), handler))
        return node

    def visit_FunctionDef(self, node: Any) -> Any:
        start = int(ast.get_docstring(node) is not None)
        if start == len(node.body) or any(_COMPILERS.search(ast.dump(line)) for line in node.decorator_list):
            self.left_alone.append((node.lineno, last_line_of(node)))
            return node
        branch = self._branch(node.site, node.body[start:])
        branch.first, first, names = node.lineno, node.body[start], parameters_of(node)
        outer = self._loop, self._values.parameters, self._function
        self._function = node.name
        self._loop, self._values.parameters = None, {*names, *(name.arg for name in node.args.kwonlyargs)}
        node.body = self._block(node.body, branch)
        self._loop, self._values.parameters, self._function = outer
        owner = ast.copy_location(ast.Name(names[0], ast.Load()), first) if names else None
        node.body.insert(start, ast.copy_location(ast.Expr(hook("enter", first, node.site, owner)), first))
        return node

    def _if(self, node: Any, following: List[Any]) -> Any:
        test = Test(node.site, (self._path, node.lineno), self._loop)
        leaves = isinstance(node.body[-1], _LEAVING)
        for outcome, body in ((True, node.body), (False, node.orelse or (following if leaves else []))):
            if body:
                test.sides[outcome] = self._branch(f"{outcome} {node.site}", body)
                test.statements[outcome] = [statement.site for statement in body]
        node.body = self._block(node.body, test.sides[True])
        node.orelse = self._block(node.orelse, test.sides.get(False))
        node.test = self._decided(node.test, test)
        return node

    def _choice(self, node: Any) -> Any:
        test = Test(node.site, (self._path, node.lineno), None)
        for outcome, value in ((True, node.body), (False, node.orelse)):
            test.sides[outcome] = self._branch(f"{outcome} {node.site}", [value])
            test.sides[outcome].is_listed = False
        node.body, node.orelse = self._values.visit(node.body), self._values.visit(node.orelse)
        node.test = self._decided(node.test, test)
        return node

    def _decided(self, node: Any, test: Test) -> Any:
        self._branches.tests[test.site] = test
        for part in ast.walk(node):
            is_an_index = isinstance(part, ast.Name) and self._function == "__getitem__"  # see `notable_arguments`
            if isinstance(part, (ast.Name, ast.Attribute, ast.Subscript, ast.Call)) and not is_an_index:
                self._branches.tests_of.setdefault(part.site, []).append(test.site)  # type: ignore[union-attr]
        numbers = {id(clause): number for number, (clause, _) in enumerate(clauses_of(node))}

        def asked(part: Any) -> Any:
            if id(part) in numbers:
                return hook("ask", part, test.site, numbers[id(part)], self._values.visit(part))
            if isinstance(part, ast.BoolOp):
                part.values = [asked(value) for value in part.values]
            else:
                part.operand = asked(part.operand)
            return part

        return hook("decide", node, test.site, asked(node))

    def _visit_loop(self, node: Any) -> None:
        outer, self._loop = self._loop, node.site
        node.body = self._block(node.body)
        self._loop = outer
        node.orelse = self._block(node.orelse)

    def visit_For(self, node: Any) -> Any:
        node.iter = self._values.visit(node.iter)
        if not yields(node):  # a generator's loop belongs to whoever consumes it
            node.iter = hook("loop", node.iter, node.site, node.iter)
        self._visit_loop(node)
        return node

    def visit_While(self, node: Any) -> Any:
        self._visit_loop(node)
        if node.orelse or yields(node):
            return node
        test = self._decided(node.test, Test(node.site, (self._path, node.lineno), node.site))
        return as_counted_loop(node, hook("endless_loop", node.test, node.site), test)
