"""Whole numbers that a step takes and gives back, such as its count. They are true, and skipped turns move them on."""

import weakref
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

from . import compat
from .compat import np

Formula = Callable[[Sequence[Any]], List[Any]]  # from a program's arguments, of which the unknown ones are None
_CALLS = ("jit", "pjit", "closed_call", "core_call", "checkpoint", "remat", "shard_map")
_SAME = ("convert_element_type", "copy", "copy_p", "sharding_constraint", "reshard", "pvary")
_OPERATIONS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative, "rem": np.fmod, "sign": np.sign,
    "div": lambda a, b: np.trunc(a / b), "max": np.maximum, "min": np.minimum,
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal,
    "and": np.bitwise_and, "or": np.bitwise_or, "not": np.invert,
    "select_n": lambda which, *cases: cases[int(which)],
    **dict.fromkeys(_SAME, lambda value: value),
}  # fmt: skip


def is_whole_number(shape: Any, dtype: Any) -> bool:
    return not shape and getattr(dtype, "kind", "f") in "iub"


def _is_whole(variable: Any) -> bool:
    return is_whole_number(getattr(variable.aval, "shape", (0,)), getattr(variable.aval, "dtype", None))


class Arithmetic:
    """The part of a program that works on whole numbers alone."""

    def __init__(self, jaxpr: Any) -> None:
        self._jaxpr = jaxpr
        self._equations: List[Tuple[Any, Formula]] = []
        for equation in jaxpr.eqns:
            name = equation.primitive.name
            if any(map(_is_whole, equation.outvars)):
                if name in _CALLS:
                    self._equations.append((equation, Arithmetic(compat.bodies_of(equation)[0]).results))
                elif name in _OPERATIONS and all(map(_is_whole, equation.invars)):
                    self._equations.append((equation, _on_known(_OPERATIONS[name], equation.outvars[0].aval.dtype)))

    def results(self, arguments: Sequence[Any]) -> List[Any]:
        """None is what is not known, among the arguments and the results."""
        known: Dict[int, Any] = dict(zip(map(id, self._jaxpr.invars), arguments))

        def value_of(variable: Any) -> Any:
            return np.asarray(variable.val) if hasattr(variable, "val") else known.get(id(variable))

        for equation, work_out in self._equations:
            known.update(zip(map(id, equation.outvars), work_out(list(map(value_of, equation.invars)))))
        return [value_of(result) if _is_whole(result) else None for result in self._jaxpr.outvars]


def _on_known(operation: Any, dtype: Any) -> Formula:
    def work_out(operands: Sequence[Any]) -> List[Any]:
        if any(operand is None for operand in operands):
            return [None]
        with np.errstate(all="ignore"):
            return [np.asarray(operation(*operands)).astype(dtype)]

    return work_out


class Counter:
    """One result of one program, in the array that it last gave. That is changed where it lies."""

    def __init__(self) -> None:
        self._leases: List[Any] = []

    def follow(self, leases: Sequence[Any]) -> None:
        self._leases = [weakref.ref(lease) for lease in leases]

    @property
    def count(self) -> Optional[int]:
        lease = self._leases[0]() if self._leases else None
        return None if lease is None or not lease.block.is_known else int(lease.values)

    @count.setter
    def count(self, count: int) -> None:
        for lease in filter(None, (reference() for reference in self._leases)):
            lease.values[...] = np.asarray(count).astype(lease.values.dtype)
