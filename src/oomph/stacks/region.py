"""The statements of a hand-written training pass, from the one that calls the model to the one that calls backward."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence

from oomph.model.edit import Splice
from oomph.model.job import Job
from oomph.model.usage import Pass
from oomph.stacks.script import Script, called_name, script_at

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (ast.For, ast.While)


class NotSafe(Exception):
    """The patch cannot be shown to keep this loop's meaning."""


class Region:
    def __init__(self, script: Script, found: Pass) -> None:
        self.script, self.facts = script, found
        model, backward = script.call_of(found.model), script.call_of(found.backward)
        if model is None or backward is None or called_name(backward) != "backward":
            raise NotSafe
        self.model_call, self.backward = model, script.statement_of(backward)
        self.loss = _loss_in(backward, self.backward)
        self.block = script.block_of(self.backward)
        first = next((node for node in script.ancestors(model) if node in self.block), None)
        if not isinstance(first, ast.stmt) or self.block.index(first) > self.block.index(self.backward):
            raise NotSafe
        self.statements = self.block[self.block.index(first) : self.block.index(self.backward)]  # but for backward
        owner = script.parents[self.backward]
        if not isinstance(owner, ast.stmt) or script.before(self.block[0]).strip():
            raise NotSafe
        self.indent = script.indent_of(self.block[0])
        self.level = self.indent.removeprefix(script.indent_of(owner))  # one step of the script's indentation
        # Statements that share a line with these are given lines of their own.
        self._leading = [other for other in self.block[: self.block.index(first)] if other.end_lineno == first.lineno]
        later = self.block[self.block.index(self.backward) + 1 :]
        self.trailing = [other for other in later if other.lineno == self.backward.end_lineno]
        self._all = [*self._leading, *self.statements, self.backward, *self.trailing]
        if script.before(self._all[0]).strip() or self._has_long_string():
            raise NotSafe

    def _has_long_string(self) -> bool:
        """Indenting would change it."""
        return any(re.search(r"'''|\"\"\"", self.script.code(statement)) for statement in self._all)

    def needed(self) -> list[ast.stmt]:
        """The statements that the loss depends on."""
        names = read_in(self.backward)
        needed: list[ast.stmt] = []
        for statement in reversed(self.statements):
            if not clears_gradients(statement) and (assigned_in(statement) | _changed_in(statement)) & names:
                needed.insert(0, statement)
                names |= read_in(statement)
        return needed

    def lines(
        self, statement: ast.stmt, names: Mapping[str, str] | None = None, parts: Sequence[tuple[ast.expr, str]] = ()
    ) -> list[str]:
        """With its comments and without the block's indent. These variables are renamed, and these parts replaced."""
        script, place = self.script, self._all.index(statement)
        start, end = script.start(statement), script.end(statement)
        previous = self._all[place - 1].end_lineno if place else None
        if previous is not None and previous < statement.lineno:
            start = script.line_start(previous + 1)
        last_line = statement.end_lineno or statement.lineno
        comment = script.text.contents[end : script.line_end(last_line)].lstrip("; \t")
        code = self._rewritten(statement, start, end, names or {}, parts)
        code += f"  {comment}" if comment.startswith("#") else ""
        return [line.removeprefix(self.indent) for line in re.split(r"\r\n?|\n", code)]

    def code(self, node: ast.expr, names: Mapping[str, str] | None = None) -> str:
        return self._rewritten(node, self.script.start(node), self.script.end(node), names or {}, ())

    def _rewritten(
        self, root: ast.AST, start: int, end: int, names: Mapping[str, str], parts: Sequence[tuple[ast.expr, str]]
    ) -> str:
        replaced = {inner for part, _ in parts for inner in ast.walk(part)}
        nodes = [node for node in ast.walk(root) if node not in replaced]
        if names and any(isinstance(node, ast.Lambda | ast.JoinedStr) for node in nodes):
            raise NotSafe
        renamed = [(node, names[node.id]) for node in nodes if isinstance(node, ast.Name) and node.id in names]
        code = self.script.text.contents[start:end]
        for node, new in sorted([*renamed, *parts], key=lambda pair: -self.script.start(pair[0])):
            code = code[: self.script.start(node) - start] + new + code[self.script.end(node) - start :]
        return code

    def indented(self, lines: Iterable[str]) -> list[str]:
        return [self.level + line if line.strip() else "" for line in lines]

    def replaced_by(self, lines: Sequence[str], trailing: Sequence[str] | None = None) -> Splice:
        """`trailing` stands for the statements that follow backward on its line."""
        script = self.script
        leading = [line for statement in self._leading for line in self.lines(statement)]
        if trailing is None:
            trailing = [line for statement in self.trailing for line in self.lines(statement)]
        new = script.newline.join(self.indent + line if line.strip() else "" for line in (*leading, *lines, *trailing))
        last = self._all[-1]
        return Splice(script.text, script.line_start(self._all[0].lineno), script.line_end(last.end_lineno or 0), new)

    def is_read_outside(self, name: str, inside: Sequence[ast.stmt]) -> bool:
        """Whether code other than these statements may read the value that they give this variable."""
        own = {node for statement in inside for node in ast.walk(statement)}
        scope = self._scope_of(self.backward)
        return any(
            node not in own and _is_read(self.script, node, name) and self._may_see_ours(node, name, inside)
            for node in ast.walk(scope)
        )

    def is_carried(self, name: str) -> bool:
        """Whether a pass may start with the value that the one before left in this variable."""
        return self._may_see_ours((self.statements or [self.backward])[0], name, ())

    def _scope_of(self, node: ast.AST) -> ast.AST:
        return next((outer for outer in self.script.ancestors(node) if isinstance(outer, _FUNCTIONS)), self.script.tree)

    def _may_see_ours(self, reader: ast.AST, name: str, inside: Sequence[ast.stmt]) -> bool:
        """Walks back from a read, until the variable is surely set again or the region is reached."""
        script, around = self.script, set(self.script.ancestors(self.backward))
        scope = self._scope_of(reader)
        if scope is not self._scope_of(self.backward):
            is_shared = any(isinstance(node, ast.Global | ast.Nonlocal) for node in ast.walk(scope))
            parameters = {node.arg for node in ast.walk(scope) if isinstance(node, ast.arg)}
            return is_shared or name not in assigned_in(scope) | parameters
        for node in (script.statement_of(reader), *script.ancestors(script.statement_of(reader))):
            if not isinstance(node, ast.stmt) or node is scope:
                continue
            if isinstance(node, ast.For) and name in assigned_in(node.target) and reader not in ast.walk(node.iter):
                return False
            if isinstance(node, _LOOPS) and node in around:
                return True
            block = script.block_of(node)
            for earlier in reversed(block[: block.index(node)]):
                if earlier in around or (earlier in inside and name in assigned_in(earlier)):
                    return True
                if name in surely_assigned_in(earlier):
                    return False
        return False


def region_of(job: Job) -> Region:
    """Of a job that calls backward in one place."""
    if len(job.invocations_of("backward")) == 1:
        for found in job.passes:
            script = script_at(found.backward.site.file)
            try:
                if script:
                    return Region(script, found)
            except NotSafe:
                continue  # its first call may have been an evaluation's
    raise NotSafe


def _loss_in(call: ast.Call, statement: ast.stmt) -> ast.expr:
    """Of `loss.backward()`, `scaler.scale(loss).backward()` and `accelerator.backward(loss)`."""
    if not isinstance(statement, ast.Expr) or statement.value is not call or not isinstance(call.func, ast.Attribute):
        raise NotSafe
    if call.keywords or len(call.args) > 1:
        raise NotSafe
    loss = call.args[0] if call.args else call.func.value
    if call.args and not re.search(r"accelerator|fabric", ast.unparse(call.func.value), re.I):
        raise NotSafe  # it may be a gradient
    if isinstance(loss, ast.Call) and called_name(loss) == "scale" and len(loss.args) == 1:
        return loss.args[0]
    return loss


def _is_read(script: Script, node: ast.AST, name: str) -> bool:
    if not isinstance(node, ast.Name) or node.id != name:
        return False
    return not isinstance(node.ctx, ast.Store) or isinstance(script.parents[node], ast.AugAssign)


def read_in(root: ast.AST) -> set[str]:
    nodes = list(ast.walk(root))
    added_to = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
    return {
        n.id for n in nodes if isinstance(n, ast.Name) and (not isinstance(n.ctx, ast.Store) or n in added_to)
    } - _own(root)


def assigned_in(root: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(root) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)} - _own(root)


def _own(root: ast.AST) -> set[str]:
    """The variables of its comprehensions."""
    targets = [node.target for node in ast.walk(root) if isinstance(node, ast.comprehension)]
    return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}


def surely_assigned_in(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.With):
        return set().union(*map(surely_assigned_in, statement.body))
    if isinstance(statement, ast.If):
        body, other = (set().union(*map(surely_assigned_in, part)) for part in (statement.body, statement.orelse))
        return body & other
    return assigned_in(statement) if isinstance(statement, ast.Assign | ast.AnnAssign) else set()


def _changed_in(root: ast.AST) -> set[str]:
    """The variables whose objects it writes to, or calls a method of for its effect alone."""
    changed = set()
    for node in ast.walk(root):
        target: ast.AST | None = None
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            target = node
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            target = node.value.func if isinstance(node.value.func, ast.Attribute) else None
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            changed.add(target.id)
    return changed


def clears_gradients(statement: ast.stmt) -> bool:
    """It calls zero_grad, perhaps under a condition, and does nothing else."""
    if isinstance(statement, ast.If):
        return all(map(clears_gradients, (*statement.body, *statement.orelse)))
    return (
        isinstance(statement, ast.Expr)
        and isinstance(statement.value, ast.Call)
        and called_name(statement.value) == "zero_grad"
    )
