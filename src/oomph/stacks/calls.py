"""Changes the arguments of a call that the user wrote, and that really ran."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from oomph.model.edit import Edit, Splice
from oomph.model.job import Job
from oomph.model.operations import Plain
from oomph.model.usage import Invocation
from oomph.stacks.script import Script, called_name, script_at


class Code(str):
    """An expression, which is written as it is."""


class UsersCall(NamedTuple):
    script: Script
    node: ast.Call
    callee: str
    values: Mapping[str, Plain]  # that its arguments came to

    def argument(self, name: str, position: int | None = None) -> ast.expr | None:
        given = next((keyword.value for keyword in self.node.keywords if keyword.arg == name), None)
        if given is None and position is not None and len(self.node.args) > position:
            is_counted = not any(isinstance(other, ast.Starred) for other in self.node.args[: position + 1])
            return self.node.args[position] if is_counted else None
        return given

    def setting(self, name: str, value: object, position: int | None = None, is_unset: bool = False) -> Edit | None:
        """None if the argument may be among some that are unpacked, unless the run showed that it `is_unset`."""
        written, old = literal(value), self.argument(name, position)
        if old is not None:
            if is_unset:
                return Edit((self.script.replacing(old, written),), says=f"{name}={written}")
            was = self.values.get(name)
            was_shown = self.script.code(old) if was is None or isinstance(old, ast.Constant) else was
            return Edit((self.script.replacing(old, written),), says=f"{name} from {was_shown} to {written}")
        may_be_positional = position is not None and any(isinstance(given, ast.Starred) for given in self.node.args)
        if may_be_positional or (not is_unset and any(keyword.arg is None for keyword in self.node.keywords)):
            return None
        added = self.adding(f"{name}={written}")
        return (
            Edit((added,), says=f"{name}={written} in {called_name(self.node) or self.callee}(...)") if added else None
        )

    def adding(self, keyword: str) -> Splice | None:
        """A pure insertion, so that several can be added up."""
        script, closing = self.script, self.script.end(self.node) - 1
        given: list[ast.expr | ast.keyword] = [*self.node.args, *self.node.keywords]
        if not given:
            return script.inserting(closing, f"{keyword}, ")
        last = max(given, key=script.end)
        if script.end(last) > closing:  # a generator that borrows the call's brackets
            return None
        rest = script.text.contents[script.end(last) : closing]
        is_on_its_own_line = not script.before(last).strip()
        gap = script.newline + script.indent_of(last) if is_on_its_own_line else " "
        if is_on_its_own_line and rest.lstrip().startswith(",") and "\n" in rest:
            return script.inserting(script.line_end(last.end_lineno or last.lineno), f"{gap}{keyword},")
        if rest.lstrip().startswith(")"):  # the last argument is in brackets of its own
            return script.inserting(closing, f" {keyword}," if rest.rstrip().endswith(",") else f", {keyword}")
        return script.inserting(script.end(last), f",{gap}{keyword}")


def literal(value: object) -> str:
    if isinstance(value, Code):
        return str(value)
    return f'"{value}"' if isinstance(value, str) else repr(value)


def users_call(invocation: Invocation) -> UsersCall | None:
    script = script_at(invocation.site.file) if invocation.is_direct else None
    node = script.call_of(invocation) if script else None
    return UsersCall(script, node, invocation.name, invocation.values) if script and node else None


def only_call(job: Job, role: str) -> UsersCall | None:
    invocations = job.invocations_of(role)
    return users_call(invocations[0]) if len(invocations) == 1 else None


def in_each(invocations: Sequence[Invocation], name: str, value: object, position: int | None = None) -> Edit | None:
    calls = [users_call(invocation) for invocation in invocations]
    return together(call and call.setting(name, value, position) for call in calls)


def with_import(edit: Edit | None, call: UsersCall, module: str, *names: str) -> Edit | None:
    """For an edit at this call, which uses these names."""
    added = call.script.importing(module, names, call.node)
    return edit.plus(Edit((added,))) if edit and added else edit


def together(edits: Iterable[Edit | None]) -> Edit | None:
    """None unless there are some, and all can be made."""
    total: Edit | None = Edit()
    for edit in dict.fromkeys(edits):
        total = total.plus(edit) if total and edit else None
    return None if total == Edit() else total
