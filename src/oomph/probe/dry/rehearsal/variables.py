"""The job's variables, attributes and entries, as a rehearsal reads and writes them without touching the job."""

import ctypes
import sys
from typing import Any, Callable, Dict, Hashable, NamedTuple, Optional, Set

from .program import Program
from .values import BLANK, HARMLESS, UNKNOWN, Made, Moving, Unknown, is_plain, is_same, moving_in

MISSING = object()


class Slot(NamedTuple):
    """Somewhere that a value is kept. One with no `store` lasts for less than a turn."""

    key: Hashable
    value: Any = MISSING
    store: Optional[Callable[[Any], None]] = None


class Kinds:
    """What earlier drafts have found out. A draft that finds out more is thrown away and written again."""

    def __init__(self) -> None:
        self.moving: Set[Hashable] = set()
        self.unknown: Set[Hashable] = set()
        self.objects: Set[Hashable] = set()  # moving ones that may hold a tensor, on which nothing may be computed
        self.calls: Set[Hashable] = set()  # the lines, and the user's functions that they were followed into

    def __len__(self) -> int:
        return len(self.moving) + len(self.unknown) + len(self.objects) + len(self.calls)


class Variables:
    def __init__(self, program: Program, kinds: Kinds) -> None:
        self._program, self._kinds = program, kinds
        self._values: Dict[Hashable, Any] = {}
        self._blocks: Dict[Hashable, Any] = {}  # in which each short-lived value was first set
        self._names: Dict[Hashable, str] = {}
        self.lasting: Dict[str, Slot] = {}  # by the program's variable
        self.is_unsure = False  # whether the statement being written runs at all

    def _name_of(self, slot: Slot) -> str:
        if slot.key not in self._names:
            name = self._names[slot.key] = self._program.variable(BLANK if slot.value is MISSING else slot.value)
            if slot.store is not None:
                self.lasting[name] = slot
        return self._names[slot.key]

    def write_item(self, slot: Slot, value: Any) -> None:
        """The next real turn sets a loop's own variables afresh, so the job need not be told of them."""
        if slot.key in self._kinds.moving:
            self.write(slot, value)
        else:
            self._values[slot.key] = self._program.held(value)

    def read(self, slot: Slot) -> Any:
        if slot.key in self._values:
            return self._values[slot.key]
        if slot.key in self._kinds.unknown:
            return UNKNOWN
        if slot.key in self._kinds.moving:
            value = Moving(self._name_of(slot))
            return Unknown([value]) if slot.key in self._kinds.objects else value
        return UNKNOWN if slot.value is MISSING else slot.value

    def write(self, slot: Slot, value: Any) -> None:
        key, kinds, program = slot.key, self._kinds, self._program
        if key not in kinds.moving and key not in kinds.unknown:
            is_first = slot.store is None and key not in self._values
            if is_first or (slot.store is None and self._blocks.get(key) is program.block):
                self._values[key], self._blocks[key] = program.held(value), program.block
                return
            if is_same(self.read(slot), value):
                return
        is_computed = type(value) is not Unknown and (type(value) is not Made or is_plain(value))
        if not is_computed or self.is_unsure or key in kinds.unknown:
            self._forget(slot, value)
        elif key in kinds.moving or not is_same(self.read(slot), value):
            kinds.moving.add(key)
            if not is_plain(value) or not (slot.value is MISSING or is_plain(slot.value)):
                kinds.objects.add(key)
            self._values.pop(key, None)
            program.add("set", program.code_of(value), self._name_of(slot))

    def _forget(self, slot: Slot, value: Any) -> None:
        """From the start of a turn it is unknown. After this line, what went into it is still followed."""
        self._kinds.unknown.add(slot.key)
        before = self._values.get(slot.key)
        if type(value) is Unknown and not value.parts:
            self._values[slot.key] = HARMLESS if value.is_harmless else UNKNOWN
        elif type(value) is Moving and before is None and not self.is_unsure:
            self._values[slot.key] = self._program.held(value)
        else:
            self._values[slot.key] = self._program.held(Unknown(list(moving_in(value))))


def locals_of(frame: Any) -> Dict[str, Any]:
    """A copy. Before Python 3.13 the frame keeps one too, which would hold on to tensors that the job lets go of."""
    found = frame.f_locals
    copy = dict(found)
    if sys.version_info < (3, 13) and _is_function(frame):
        found.clear()
    return copy


def set_local(frame: Any, name: str, value: Any) -> None:
    found = frame.f_locals
    found[name] = value
    if sys.version_info < (3, 13) and _is_function(frame):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
        found.clear()


def set_cell(cell: Any, value: Any) -> None:
    ctypes.pythonapi.PyCell_Set(ctypes.py_object(cell), ctypes.py_object(value))


def _is_function(frame: Any) -> bool:
    return bool(frame.f_code.co_flags & 1)  # CO_OPTIMIZED
