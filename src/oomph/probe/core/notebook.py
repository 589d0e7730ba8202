"""Runs a notebook's cells with no kernel. The host has joined them, and written each magic as IPython's call for it."""

import ast
import inspect
import linecache
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import traceback
from contextlib import closing
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Dict, List

from .recorder import notice

# They change only what the notebook shows, or how it is debugged.
_WITHOUT_EFFECT = re.compile(
    r"matplotlib|config|(?:re|un)?load_ext|autoreload|aimport|autosave|tensorboard|tensorflow_version|watermark|oomph"
    r"|whos?|history|lsmagic|pwd|dirs|dhist|pdb|xmode|precision|pinfo2?|colors|clear|wandb|(?i:html)|markdown|latex|svg|js|javascript"
)
_COMMANDS = ("pip", "pip3", "conda", "mamba", "micromamba", "uv", "ls", "mkdir", "rm", "rmdir", "cp", "mv", "cat")
_FIELD = re.compile(r"\{\{|\}\}|\$\$|(?<!\$)\{([^{}]+)\}|\$([A-Za-z_][\w.]*)")
MAY_AWAIT = getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0)  # from Python 3.8 on
_HEADING = re.compile(r"#<oomph cell (\d+)>$")


class Output(List[str]):
    """The lines that `files = !ls` gives."""

    s = property(" ".join)
    n = property("\n".join)


class Shell:
    """What the cells get from `get_ipython()`. A dry run puts a subclass in its place."""

    def __init__(self, variables: Dict[str, Any]) -> None:
        self.user_ns = variables
        self._visited = [os.getcwd()]
        self._pushed: List[str] = []

    def compiled(self, source: str, path: str, finish: Callable[[Any], None]) -> Any:
        tree = ast.parse(source, path)
        finish(tree)
        return compile(tree, path, "exec", MAY_AWAIT, dont_inherit=True)

    def cannot_run(self, magic: str) -> None:
        notice(f"{magic} was left out, since it needs a kernel")

    def command(self, text: str, **options: Any) -> "subprocess.CompletedProcess[str]":
        """As in a notebook, the cells go on after one that fails."""
        sys.stdout.flush()
        return subprocess.run([shutil.which("bash") or "sh", "-c", text], encoding="utf-8", errors="replace", **options)

    def system(self, text: str) -> None:
        self.user_ns["_exit_code"] = self.command(self._expanded(text)).returncode

    def getoutput(self, text: str) -> Output:
        done = self.command(self._expanded(text), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return Output(done.stdout.splitlines())

    def run_line_magic(self, name: str, line: str) -> Any:
        if name in _COMMANDS:
            self.system(f"{name} {line}")
        elif name in ("cd", "pushd", "popd"):
            self._move(name, self._expanded(line).strip())
        elif name in ("env", "set_env"):
            variable, *value = re.split(r"\s*=\s*" if "=" in line else r"\s+", self._expanded(line), maxsplit=1)
            os.environ.update({variable: value[0]} if value else {})
            return os.environ.get(variable)
        elif name in ("time", "timeit", "prun") and not line.startswith("-"):
            exec(line, self.user_ns)
        elif name == "run" and re.match(r"\S+\.py\b", line):
            self._run_script(shlex.split(self._expanded(line)))
        elif name == "xdel":
            self.user_ns.pop(line, None)
        elif not _WITHOUT_EFFECT.fullmatch(name):
            self.cannot_run(f"%{name}")
        return None

    def run_cell_magic(self, name: str, line: str, cell: str) -> None:
        if name in ("bash", "sh", "shell") or (name == "script" and line in ("bash", "sh")):
            self.command(cell)
        elif name in ("writefile", "file"):
            words = shlex.split(self._expanded(line))
            mode = "a" if {"-a", "--append"} & set(words) else "w"
            with open(os.path.expanduser(words[-1]), mode, encoding="utf-8") as file:
                file.write(cell if cell.endswith("\n") else cell + "\n")
        elif not _WITHOUT_EFFECT.fullmatch(name) and not (name == "script" and re.match("false|true|echo", line)):
            self.cannot_run(f"%%{name}")

    def _move(self, magic: str, line: str) -> None:
        """What stops a cell in IPython raises an error here too, since later commands would hit the wrong folder."""
        if magic == "popd":
            if not self._pushed:
                raise ValueError("%popd has no folder to go back to")
            self._change_folder(self._pushed.pop())
            return
        if magic == "pushd":
            self._pushed.append(os.getcwd())
        if line or magic == "cd":
            self._change_folder(self._folder_named(line))

    def _folder_named(self, line: str) -> str:
        if re.fullmatch(r"-\d+", line):
            return self._visited[int(line[1:])]
        words = shlex.split(line)
        folder = " ".join(words[1:] if words[:1] == ["-q"] else words)
        if folder == "-" and len(self._visited) > 1:
            return self._visited[-2]
        if folder.startswith("-"):
            raise ValueError(f"%cd {line} names no folder that these cells have been in. Give its path")
        return os.path.expanduser(folder or "~")

    def _change_folder(self, folder: str) -> None:
        try:
            os.chdir(folder)
        except OSError as error:  # IPython goes on
            print(error)
        else:
            if os.getcwd() != self._visited[-1]:
                self._visited.append(os.getcwd())

    def _run_script(self, words: List[str]) -> None:
        arguments, sys.argv = sys.argv, words
        sys.path.insert(0, os.path.dirname(os.path.abspath(words[0])))
        try:
            made = runpy.run_path(os.path.abspath(words[0]), run_name="__main__")
            self.user_ns.update({name: value for name, value in made.items() if not name.startswith("__")})
        except SystemExit as ending:
            if ending.code:
                raise
        finally:
            sys.argv = arguments
            del sys.path[0]

    def _expanded(self, text: str) -> str:
        """With the values of `{expression}` and `$name`. If one has none, IPython leaves them all to the shell."""
        frame: Any = sys._getframe(1)
        while frame.f_back and frame.f_globals is not self.user_ns:
            frame = frame.f_back

        def value(field: Any) -> str:
            if field.group(1):
                return str(eval("f" + repr(field.group()), self.user_ns, frame.f_locals))
            return str(eval(field.group(2), self.user_ns, frame.f_locals) if field.group(2) else field.group()[0])

        try:
            return _FIELD.sub(value, text)
        except Exception:
            return text


make_shell: Callable[[Dict[str, Any]], Shell] = Shell


def run(path: str, folder: str, source: str) -> None:
    os.chdir(folder)
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    sys.argv[0], sys.path[0] = "ipykernel_launcher.py", ""
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache[path] = (len(source), None, lines, path)  # with no time, it is never read again from the file
    main = sys.modules["__main__"] = ModuleType("__main__")
    variables = vars(main)
    shell = make_shell(variables)
    # With a spec, a process that is spawned does not try to run the file.
    variables.update(__file__=path, __spec__=ModuleSpec("__main__", None))
    variables.update(get_ipython=lambda: shell, display=lambda *values, **options: None, Out={})
    sys.excepthook = lambda kind, error, trace: sys.stderr.write(_traceback_by_cell(error, path, lines))
    execute(shell.compiled(source, path, lambda tree: _keep_last_values(tree, lines)), variables)


def execute(code: Any, variables: Dict[str, Any]) -> None:
    """Cells with an `await` at their top level run inside an event loop, as all do in a kernel."""
    if not code.co_flags & inspect.CO_COROUTINE:
        exec(code, variables)
        return
    import asyncio

    with closing(asyncio.new_event_loop()) as loop:  # asyncio.run would put off Ctrl-C until the next await
        asyncio.set_event_loop(loop)
        loop.run_until_complete(eval(code, variables))


def _traceback_by_cell(error: BaseException, path: str, lines: List[str]) -> str:
    """Python's own would quote the lines of the notebook's JSON."""

    def by_cell(found: Any) -> str:
        for line, heading in enumerate(map(_HEADING.search, reversed(lines[: int(found.group(1))]))):
            if heading:
                return f'"{path}", cell {heading.group(1)}, line {line}'
        return str(found.group())

    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename != path:
        trace = trace.tb_next
    text = "".join(traceback.format_exception(type(error), error, trace))
    return re.sub(rf'"{re.escape(path)}", line (\d+)', by_cell, text)


def _keep_last_values(tree: Any, lines: List[str]) -> None:
    """IPython keeps the value of a cell's last line. After a cell that ends in `model`, `del model` frees nothing."""
    starts = [number for number, line in enumerate(lines, 1) if _HEADING.search(line)]
    for count, (start, end) in enumerate(zip(starts, [*starts[1:], len(lines) + 1]), 1):
        index = sum(statement.lineno < end for statement in tree.body) - 1
        last = tree.body[index] if index >= 0 and tree.body[index].lineno > start else None
        if isinstance(last, ast.Expr) and not "".join(lines[last.lineno - 1 : end - 1]).rstrip().endswith(";"):
            kept: Any = ast.parse(f"Out[{count}] = None").body[0]
            for node in ast.walk(kept):
                ast.copy_location(node, last)
            kept.value = last.value
            tree.body[index] = kept
