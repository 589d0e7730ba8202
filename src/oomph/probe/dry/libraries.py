"""The training loops inside Keras and Estimator, which are cut like the user's own."""

import ast
import itertools
import re
from typing import Any, Iterator, Optional

from ..core.hooks import Hooks
from .batches import END, length_of
from .loops import LibraryLoop, Loops
from .rewrite import as_counted_loop, hook

_FILES = re.compile(
    r"keras.src.backend.\w+.trainer\.py$|keras.(?:src.)?engine.training(?:_arrays|_generator|_v2)?(?:_v1)?\.py$"
    r"|estimator.estimator\.py$|training.evaluation\.py$|slim.learning\.py$"
)
# Prediction is left whole: the job counts on getting a result for each example.
_FUNCTIONS = re.compile(
    r"fit|evaluate|model_iteration|run_one_epoch|(?:fit|test)_loop|(?:fit|evaluate)_generator"
    r"|train|_train_with_estimator_spec|_evaluate_once"
)
_LOOPS = re.compile(r"epoch_iterator|enumerate_epoch|'steps'|'epochs'|'batches'|_steps'|steps_per_epoch|should_stop")
_HISTORIES = (
    "keras.src.callbacks.history",
    "keras.src.callbacks",
    "tf_keras.src.callbacks",
    "keras.callbacks",
    "keras.callbacks.callbacks",
    "tensorflow.python.keras.callbacks",
    "tensorflow_core.python.keras.callbacks",
)


def has_training_loops(path: str) -> bool:
    return bool(_FILES.search(path))


def with_loops_cut(source: bytes, path: str) -> Any:
    tree = ast.parse(source, path)
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef) and _FUNCTIONS.fullmatch(function.name):
            _Rewriter(function.name).generic_visit(function)
    return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: str) -> None:
        self._function = function

    def visit_For(self, node: ast.For) -> ast.AST:
        if _LOOPS.search(ast.dump(node.iter)):
            node.iter = hook("library_turns", node.iter, node.iter, f"{self._function} {node.lineno}")
        return self.generic_visit(node)

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        if node.orelse or not _LOOPS.search(ast.dump(node.test)):
            return node
        return as_counted_loop(
            node, hook("library_turns", node.test, None, f"{self._function} {node.lineno}"), node.test
        )

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """Validation that comes every so many epochs is brought forward."""
        name = getattr(node.func, "attr", "")
        is_schedule = name in ("_should_eval", "should_run_validation")
        return ast.copy_location(ast.parse("True", mode="eval").body, node) if is_schedule else self.generic_visit(node)


def turns(loops: Loops, iterable: Any, name: str) -> Iterator[Any]:
    """The items are iterators and step numbers, which cannot be skipped, so the loop that is cut only counts them."""
    length = None if iterable is None else _length(iterable)
    items = itertools.repeat(None) if iterable is None else iter(iterable)
    loop = LibraryLoop(loops, name, itertools.count() if length is None else range(length))
    served = 0
    for _ in loop:
        served += 1
        box = [next(items, END)]
        if box[0] is END:
            loops.end(loop)
            return
        yield box.pop()
    if length is not None and served == length:
        next(items, None)  # no turn was skipped, and it may have something to do at its end


def _length(iterable: Any) -> Optional[int]:
    frame = getattr(iterable, "gi_frame", None)
    owner = frame.f_locals.get("self") if frame else iterable
    if frame and frame.f_code.co_name == "enumerate_epochs":
        return int(owner._epochs - owner._initial_epoch)
    steps = getattr(owner, "num_batches", None) or getattr(owner, "inferred_steps", None)
    return int(steps) if steps else None if frame else length_of(iterable)


def fill_histories(hooks: Hooks) -> None:
    """Scripts plot Keras's history against the epochs that they asked for."""

    def fill(history: Any, logs: Any = None) -> None:
        epochs = (history.params or {}).get("epochs") or 0
        while history.epoch and history.epoch[-1] < epochs - 1 and not getattr(history.model, "stop_training", False):
            history.epoch.append(history.epoch[-1] + 1)
            for values in history.history.values():
                values.append(values[-1])

    def attach(module: Any) -> None:
        if getattr(vars(module).get("History"), "__module__", None) == module.__name__:
            hooks.wrap(module.History, "on_train_end", "Keras's history", before=fill)

    for name in _HISTORIES:
        hooks.after_import(name, "Keras's history", attach)
