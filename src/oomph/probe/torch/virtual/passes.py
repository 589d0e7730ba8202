"""Notes each training pass: its lines, the user's variables around it, and the tensors that mean something."""

import linecache
import sys
from collections import Counter, UserDict
from itertools import islice
from types import ModuleType
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from ...core import sites
from ...dry.batches import leaves
from ...dry.rehearsal.variables import locals_of
from ...dry.session import DryRun
from ...dry.usage import WHAT, Invocation, invocation_at
from .compat import Tensor, torch
from .python_state import PythonState
from .steps import Steps
from .training import Training

_MOST_PASSES, _MOST_PARTS = 20, 64
_IGNORED_LABEL = -100


class _Start(NamedTuple):
    """One of the user's frames, as it stood when a model was first called."""

    call: Invocation
    variables: Dict[str, Any]


class Passes:
    def __init__(self, run: DryRun, training: Training, steps: Steps) -> None:
        self._run, self._usage, self._steps = run, run.usage, steps
        self._starts: Dict[Tuple[int, Any], _Start] = {}  # by frame
        self._input: Tuple[int, ...] = ()
        self._passes: Dict[Any, Dict[str, Any]] = {}
        self._backwards: Dict[Any, int] = Counter()  # since the last update, by line
        self._updates = 0
        self._was_evaluating = False
        self._usage.facts.update(recomputes=False, loader_batches={}, ignores_labels=False)
        self._python = PythonState(self._usage.facts)
        training.on_model_call = run.usage.hooks.guarded(WHAT, self._on_model_call)
        training.on_backward = run.usage.hooks.guarded(WHAT, self._on_backward)
        run.before_saving.append(run.usage.hooks.guarded("the passes", self._finish))

    def _on_model_call(self, model: Any, inputs: Any, keeps_graph: bool) -> None:
        tensors = [leaf for leaf in leaves(inputs) if isinstance(leaf, Tensor)][:_MOST_PARTS]
        is_evaluating = self._run.ledger.phase == "evaluation"
        for tensor in tensors:
            self._steps.add_landmark("input", tensor, "evaluation" if is_evaluating and not keeps_graph else "")
        if self._usage.count() is not None:
            self._steps.add_landmark("count", self._usage.count())
        if isinstance(self._usage.loaded, int):
            batches = self._usage.facts["loader_batches"]
            batches.setdefault("evaluation" if is_evaluating else "training", self._usage.loaded)
        # An evaluation that keeps its graph may prove to be training. If training follows, it was not.
        if keeps_graph and (not self._starts or (self._was_evaluating and not is_evaluating)):
            self._was_evaluating = is_evaluating
            self._python.begin(model)
            self._begin(type(model).__name__, [tuple(tensor.shape) for tensor in tensors])

    def _begin(self, model: str, shapes: List[Tuple[int, ...]]) -> None:
        self._input = next((shape for shape in shapes if len(shape) > 1), shapes[0] if shapes else ())
        self._starts = {}
        for depth, frame in enumerate(_users_frames()):
            call = dict(invocation_at(frame, "model", model), is_direct=depth == 0)
            self._starts[id(frame), frame.f_code] = _Start(call, _described(frame))

    def _on_backward(self, roots: Any) -> None:
        for root in roots:
            if isinstance(root, Tensor):
                self._steps.add_landmark("loss", root)
        self._python.end()
        frames = _users_frames()
        self._count_pass(sites.caller())
        start = self._starts.get((id(frames[0]), frames[0].f_code)) if frames else None
        self._usage.note("backward", "backward")
        if start is not None:
            self._note_pass(frames[0], start)
        self._starts = {}

    def _count_pass(self, place: Any) -> None:
        if self._updates != self._run.ledger.steps:
            self._updates = self._run.ledger.steps
            self._backwards.clear()
        self._backwards[place] += 1
        facts = self._usage.facts
        facts["passes_per_update"] = max(facts.get("passes_per_update", 0), self._backwards[place])

    def _note_pass(self, frame: Any, start: _Start) -> None:
        for name, value in _named_in(frame).items():
            if isinstance(value, Tensor):
                self._steps.add_landmark("variable", value, name)
        key = (frame.f_code, frame.f_lasti, start.call["site"]["line"])
        if key not in self._passes and len(self._passes) < _MOST_PASSES:
            self._passes[key] = {
                "model": start.call,
                "backward": invocation_at(frame, "backward", "backward"),
                "input_shape": self._input,
                "before": start.variables,
                "after": _described(frame),
            }

    def _finish(self) -> None:
        facts = self._usage.facts
        facts["passes"] = list(self._passes.values())
        sources = ("".join(linecache.getlines(sites.file_of(module))) for module in sites.users_modules())
        is_padded = "transformers.modeling_utils" in sys.modules  # its collators and its losses pad the labels
        if not facts["ignores_labels"] and (is_padded or any(str(_IGNORED_LABEL) in source for source in sources)):
            facts["ignores_labels"] = None


def _users_frames() -> List[Any]:
    found = []
    frame: Any = sys._getframe(1)
    while frame is not None:
        if sites.is_users(frame.f_code.co_filename):
            found.append(frame)
        frame = frame.f_back
    return found


def _named_in(frame: Any) -> Dict[str, Any]:
    """The variables that this frame's code can name."""
    named = {name: frame.f_globals[name] for name in frame.f_code.co_names if name in frame.f_globals}
    return named if frame.f_code.co_name == "<module>" else dict(named, **locals_of(frame))


def _described(frame: Any) -> Dict[str, Any]:
    described = {name: _describe(value) for name, value in _named_in(frame).items()}
    return {name: description for name, description in described.items() if description}


def _describe(value: Any) -> Optional[Dict[str, Any]]:
    if type(value) is int:
        return {"kind": "number", "number": value} if abs(value) < 2**63 else None
    if isinstance(value, (torch.nn.Module, torch.nn.Parameter, torch.optim.Optimizer)):
        return {"kind": "weights"}
    if isinstance(value, Tensor):
        facts = {"is_float": value.is_floating_point(), "has_graph": value.requires_grad}
        return dict(facts, kind="tensor", shapes=[tuple(value.shape)])
    # Only these types are opened: another mapping may read its values from a file.
    held = value.data if isinstance(value, UserDict) else value
    is_mapping, is_sequence = isinstance(held, dict), isinstance(held, (list, tuple))
    members = held.values() if is_mapping else held if is_sequence else sites.attributes_of(value).values()
    parts = list(islice(members, _MOST_PARTS + 1))
    tensors = [part for part in parts if issubclass(type(part), Tensor)]
    if not tensors or isinstance(value, ModuleType):
        return None
    is_plain = len(tensors) == len(parts) <= _MOST_PARTS and (is_mapping or is_sequence)
    kind = ("mapping" if is_mapping else "sequence") if is_plain else "holder"
    shapes = [tuple(tensor.shape) for tensor in tensors]
    return {"kind": kind, "shapes": shapes, "has_graph": is_plain and any(tensor.requires_grad for tensor in tensors)}
