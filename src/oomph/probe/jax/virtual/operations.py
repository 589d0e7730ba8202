"""Hands a program's equations to `dry/operations.py`, as they stand before the compiler fuses them."""

import functools
from typing import Any, Dict, List, Optional, Sequence, Tuple

from ...dry.ledger import OTHER, Place
from ...dry.operations import Call, Context, Operand, Step
from ...dry.session import DryRun
from . import compat


def record(run: DryRun, jaxpr: Any, roles: Dict[int, int], place: Optional[Place], differentiates: bool) -> Step:
    """`roles` are those of the arguments, by their identities."""
    step = run.operations.begin(lambda memory: (roles.get(memory, OTHER), 0))
    reader = _Reader(step, place, "forward" if differentiates else run.ledger.phase)
    reader.read(jaxpr, [id(argument) for argument in jaxpr.invars], "", 1)
    return run.operations.keep(step)


class _Reader:
    def __init__(self, step: Step, place: Optional[Place], phase: str) -> None:
        self._step, self._place, self._phase = step, place, phase

    def read(self, jaxpr: Any, arguments: Sequence[Any], outer: str, repeats: int) -> List[Any]:
        """Gives the memory of each result. A function is written out wherever it is called."""
        memory: Dict[int, Any] = {id(name): given for name, given in zip(jaxpr.invars, arguments)}
        for equation in jaxpr.eqns:
            made_by, bodies = f"{outer}/{compat.transformations(equation)}", compat.bodies_of(equation)
            names = [name for name in equation.invars if not hasattr(name, "val")]  # the rest are literals
            given = [memory.setdefault(id(name), object()) for name in equation.invars]
            reads = [memory[id(name)] for name in names]
            if _is_a_call(equation, bodies):
                results = self.read(bodies[0], given, made_by, repeats)
            else:
                add = functools.partial(self._add, equation, made_by, repeats)
                if _has_branches_or_turns(equation):
                    names, reads = self._read_bodies(equation, bodies, made_by, repeats, add, names, reads)
                results = add(equation.primitive.name, names, reads, equation.outvars)
            memory.update(zip(map(id, equation.outvars), results))
        return [memory.setdefault(id(name), object()) for name in jaxpr.outvars]

    def _read_bodies(
        self, equation: Any, bodies: Any, made_by: str, repeats: int, add: Any, names: Any, reads: Any
    ) -> Tuple[List[Any], List[Any]]:
        """Each is written once, fed by an operation that enters it. Its results feed the loop's or the branch's own."""
        kind = equation.primitive.name
        turns = 1 if kind == "cond" else equation.params.get("length", 0)
        ends: List[Any] = []
        for body in bodies:
            ends += self.read(body, add(f"enter_{kind}", names, reads, body.invars), made_by, repeats * turns)
        return [name for body in bodies for name in body.outvars], ends

    def _add(
        self, equation: Any, made_by: str, repeats: int, kind: str, inputs: Any, reads: Any, outputs: Any
    ) -> List[Any]:
        if "transpose(" in made_by:
            phase = "backward"
            self._phase = "optimizer" if self._phase == "forward" else self._phase
        else:
            phase = "forward" if "jvp(" in made_by else self._phase
        settings = [(name, _setting(value)) for name, value in equation.params.items() if _is_plain(value)]
        call = Call(kind, list(map(_operand, inputs)), list(map(_operand, outputs)), settings)
        results = [object() for _ in outputs]
        self._step.add(call, Context(self._place, "", {"phase": phase}, 0, repeats), reads, results)
        return results


def _has_branches_or_turns(equation: Any) -> bool:
    return equation.primitive.name in ("scan", "while", "cond")


def _is_a_call(equation: Any, bodies: Sequence[Any]) -> bool:
    if len(bodies) != 1 or _has_branches_or_turns(equation):
        return False
    shapes = [list(map(_operand, (*found.invars, *found.outvars))) for found in (equation, bodies[0])]
    return shapes[0] == shapes[1]


def _operand(name: Any) -> Operand:
    return tuple(getattr(name.aval, "shape", ())), str(getattr(name.aval, "dtype", "token")), None


def _is_plain(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(_is_plain, value))
    return isinstance(value, (bool, int, float, str, compat.np.integer))


def _setting(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return tuple(map(_setting, value))
    return int(value) if isinstance(value, compat.np.integer) else value
