"""Sets an environment variable: in front of the command, or where the script sets it itself."""

import ast

from oomph.files.joined import first_line_of_python
from oomph.model.edit import Edit, Splice, command_text
from oomph.model.job import Job
from oomph.stacks.calls import literal
from oomph.stacks.script import notebook_of, scripts_of


def with_variable(job: Job, name: str, value: str) -> Edit | None:
    says = f"{name}={value}"
    if job.variables.get(name) == value:
        return None
    is_named = name in job.variables and any(
        f"{name}{quote}]" in s.text.contents for s in scripts_of(job) for quote in "'\""
    )
    if is_named or name in job.variables_set_in_code:
        return _in_code(job, name, value)
    for word in job.command or ():
        if word.startswith(f"{name}="):  # as after `env`, which would override a variable in front
            text = command_text(job.command or ())
            start = text.contents.index(word)
            return Edit((Splice(text, start, start + len(word), says),), says=says)
    if notebook := notebook_of(job):
        start = first_line_of_python(notebook.contents)
        return Edit((Splice(notebook, start, start, f"%env {says}\n"),), says=says)
    return Edit(variables=((name, value),), says=says)


def _in_code(job: Job, name: str, value: str) -> Edit | None:
    """At the one line that gives it its present value."""
    splices = set()
    for script in scripts_of(job):
        for node in ast.walk(script.tree):
            if not isinstance(node, ast.Constant) or node.value != job.variables[name]:
                continue
            if name in script.code(script.statement_of(node)):
                splices.add(script.replacing(node, literal(value)))
    return Edit(tuple(splices), says=f"{name}={value}") if len(splices) == 1 else None
