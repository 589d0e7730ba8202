"""The training loops inside Keras and Estimator, which are followed like the user's own.

Their source is rewritten as it is compiled. A skipped turn still takes its item, or moves its counter, so the library
ends each epoch as it would have, and its callbacks are told true numbers.
"""

import ast
import itertools
import math
import re
import sys
from collections import deque
from contextlib import ExitStack, closing
from typing import Any, Callable, Dict, Iterator, Optional

from .batches import END, length_of
from .keras import callbacks
from .loops import LibraryLoop, Loops, Schedule
from .made_up import MadeUp
from .readings import Readings
from .rehearsal.variables import locals_of
from .rewrite import as_counted_loop, hook

_FILES = re.compile(
    r"keras.src.backend.\w+.trainer\.py$|keras.(?:src.)?engine.training(?:_arrays|_generator|_v2)?(?:_v1)?\.py$"
    r"|estimator.estimator\.py$|training.evaluation\.py$|slim.learning\.py$"
)
# Prediction is left whole: the job counts on getting a result for each example.
_FUNCTIONS = re.compile(
    r"fit|evaluate|model_iteration|run_one_epoch|(?:fit|test)_loop|(?:fit|evaluate)_generator|_make_enqueued_generator"
    r"|train|_train_with_estimator_spec|_evaluate_once"
)
_EPOCHS = re.compile(r"'epochs'|enumerate_epochs")
_STEPS = re.compile(r"epoch_iterator|'steps'|'batches'|_steps'|steps_per_epoch|should_stop")
_GENERATORS = ("output_generator", "val_enqueuer_gen")


def has_training_loops(path: str) -> bool:
    return bool(_FILES.search(path))


def with_loops_followed(source: bytes, path: str) -> Any:
    tree = ast.parse(source, path)
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef) and _FUNCTIONS.fullmatch(function.name):
            _Rewriter(function.name).generic_visit(function)
    return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: str) -> None:
        self._function = function

    def _turns(self, name: str, node: Any, head: ast.expr, subject: Any) -> Any:
        """None if it is no training loop."""
        is_of_epochs = bool(_EPOCHS.search(ast.dump(head)))
        if not is_of_epochs and not _STEPS.search(ast.dump(head)):
            return None
        return hook(name, head, subject, f"{self._function} {node.lineno}", is_of_epochs)

    def visit_For(self, node: ast.For) -> ast.AST:
        node.iter = self._turns("library_items", node, node.iter, node.iter) or node.iter
        return self.generic_visit(node)

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        test: Any = node.test
        is_counted = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Lt)
        left = ast.copy_location(ast.BinOp(test.comparators[0], ast.Sub(), test.left), test) if is_counted else None
        turns = None if node.orelse else self._turns("library_skips", node, test, left)
        if turns is None:
            return node
        loop: Any = as_counted_loop(node, turns, test)
        for line in node.body:
            if isinstance(line, ast.AugAssign) and isinstance(line.target, ast.Name) and _is_one(line.value):
                move = ast.AugAssign(line.target, line.op, ast.Name(loop.target.id, ast.Load()))
                loop.body.insert(0, ast.copy_location(move, test))
        return loop  # type: ignore[no-any-return]

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if getattr(node.targets[0], "id", None) in _GENERATORS:
            node.value = hook("library_batches", node.value, node.value)
        return node


def _is_one(node: ast.expr) -> bool:
    return ast.dump(node) == ast.dump(ast.parse("1", mode="eval").body)


class LibraryTurns:
    def __init__(self, loops: Loops, made_up: MadeUp) -> None:
        self._loops, self._made_up = loops, made_up

    def skips(self, left: Any, name: str, is_of_epochs: bool) -> Iterator[int]:
        """For a `while` loop: before each turn, how many are skipped."""
        length = None if left is None or left == math.inf else max(math.ceil(left), 0)
        return self._skips(locals_of(sys._getframe(1)), length, name, is_of_epochs)  # type: ignore[no-any-return]

    def items(self, iterable: Any, name: str, is_of_epochs: bool) -> Iterator[Any]:
        """For a `for` loop: the items of the turns that really run."""
        length = _length(iterable, self._loops.readings)
        return _items(iterable, length, self._skips(locals_of(sys._getframe(1)), length, name, is_of_epochs))

    def _skips(self, names: Dict[str, Any], length: Optional[int], name: str, is_of_epochs: bool) -> Any:
        """`names` are the local variables of the library's function."""
        loops, listed = self._loops, callbacks.listed(names.get("callbacks"))
        schedule = _validations(names, length) if is_of_epochs else None
        is_prediction = names.get("mode") == "predict"
        del names  # some are tensors
        turns = itertools.count() if length is None else range(length)
        with ExitStack() as stack:
            if listed:
                callbacks.note_scores(self._made_up)
                stack.enter_context(callbacks.never_stopping(listed))
            if is_prediction or (is_of_epochs and callbacks.needs_every_epoch(listed)):
                yield from (0 for _ in turns)
                return
            lambdas = stack.enter_context(closing(callbacks.BatchLambdas([] if is_of_epochs else listed)))
            loop = LibraryLoop(loops, name, turns, schedule)
            stack.callback(loops.end, loop)
            while True:
                step, skipped = loops.ledger.step, loop.advance()
                if skipped is None:
                    return
                if skipped and is_of_epochs:
                    callbacks.skip_epochs(listed, skipped, loops.ledger.step - step)
                lambdas.skip(skipped)
                yield skipped


def _validations(names: Dict[str, Any], length: Optional[int]) -> Optional[Schedule]:
    """Whether an epoch ends with validation. Keras counts them from 1 for this."""
    every = names.get("validation_freq", 1)
    if isinstance(every, int) and every == 1:
        return None
    first = names["epochs"] - (length or 0) + 1
    is_due: Callable[[int], bool] = (lambda epoch: epoch % every == 0) if isinstance(every, int) else every.__contains__
    return lambda turn, passes: is_due(first + turn)


def _items(iterable: Any, length: Optional[int], skips: Any) -> Iterator[Any]:
    items = iter(iterable)
    numbers = getattr(iterable, "_epoch_iterator", None) or items  # Keras 3's, which come without loading a batch
    with closing(skips):
        for skipped in skips:
            _pass_over(numbers, skipped)
            box = [next(items, END)]
            if box[0] is END:
                return
            yield box.pop()
    if length is not None:
        _pass_over(numbers, None)  # it has something to do at its end
    elif hasattr(_owner(iterable), "data_adapter"):
        _owner(iterable).data_adapter.on_epoch_end()


def _pass_over(items: Iterator[Any], count: Optional[int]) -> None:
    deque(itertools.islice(items, count), maxlen=0)


def _owner(iterable: Any) -> Any:
    frame = getattr(iterable, "gi_frame", None)
    return frame.f_locals.get("self") if frame else iterable


def _length(iterable: Any, readings: Readings) -> Optional[int]:
    owner = _owner(iterable)
    if getattr(iterable, "__name__", "") == "enumerate_epochs":
        return max(int(owner._epochs - owner._initial_epoch), 0)
    if not hasattr(owner, "num_batches") and not hasattr(owner, "inferred_steps"):
        return length_of(iterable)
    steps = getattr(owner, "num_batches", None) or getattr(owner, "inferred_steps", None)
    each = getattr(owner, "steps_per_execution", None) or readings.number_in(owner._steps_per_execution) or 1
    return math.ceil(int(steps) / int(each)) if steps and steps > 0 else None
