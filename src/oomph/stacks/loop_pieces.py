"""Patches a hand-written PyTorch loop to run each batch in pieces, with the gradient of the whole."""

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.usage import Variable
from oomph.stacks.region import NotSafe, Region, assigned_in, clears_gradients, read_in, region_of, surely_assigned_in
from oomph.stacks.script import called_name

_LEAVES_THE_PASS = (ast.Break, ast.Continue, ast.Return, ast.Yield, ast.YieldFrom, ast.Await)
_NAMES_THE_BATCH = re.compile(r"batch_?size|^bsz?$", re.I)
_DRAWS = re.compile(r"\brand|\brng\b")
_DRAWS_AGAIN = "Each piece then draws its own random numbers."
_OF_ANY_MAPPING = ("get", "items", "keys", "values")


class _Split(NamedTuple):
    """One variable of the batch."""

    name: str
    variable: Variable
    axis: int

    def pieces(self, count: int) -> str:
        chunk = f"chunk({count}, dim={self.axis})" if self.axis else f"chunk({count})"
        if self.variable.kind == "tensor":
            return f"{self.name}.{chunk}"
        if self.variable.kind == "sequence":
            return f"zip(*(part.{chunk} for part in {self.name}))"
        return f"[dict(zip({self.name}, parts)) for parts in zip(*(part.{chunk} for part in {self.name}.values()))]"

    def rows_in(self, name: str) -> str:
        tensor = {"tensor": name, "sequence": f"{name}[0]", "mapping": f"next(iter({name}.values()))"}[
            self.variable.kind
        ]
        return f"{tensor}.shape[{self.axis}]" if self.axis else f"len({tensor})"


def in_pieces(job: Job, count: int) -> Edit | None:
    """None unless the loss is known to be a sum or a mean over the rows, and the loop to mean the same afterwards."""
    training = job.training
    if training.loss_reduction not in ("mean", "sum") or training.batch_axis is None:
        return None
    try:
        return _Patch(region_of(job), training.batch_axis, training.loss_reduction == "mean").edit(count)
    except NotSafe:
        return None


class _Patch:
    def __init__(self, region: Region, axis: int, is_mean: bool) -> None:
        self._region, self._is_mean = region, is_mean
        if len(region.facts.input_shape) <= axis:
            raise NotSafe
        self._axis, self._rows = axis, region.facts.input_shape[axis]
        self._needed = region.needed()
        self._clearing = [statement for statement in region.statements if clears_gradients(statement)]
        # What only reads the results, such as an accuracy, runs afterwards on the whole batch's.
        self._later = [statement for statement in region.statements if statement not in self._needed + self._clearing]
        self._inside = [*self._needed, region.backward]
        self._assigned = set[str]().union(*map(assigned_in, self._needed))
        self._given = _read_before_assigned(self._inside)
        self._require_movable()
        self._splits = [split for name in sorted(self._given, key=self._first_use) if (split := self._split_of(name))]
        self._kept = [name for name in sorted(self._assigned) if region.is_read_outside(name, self._inside)]
        split_names = {split.name for split in self._splits}
        is_model_inside = any(region.model_call in ast.walk(statement) for statement in self._inside)
        if not is_model_inside or not split_names & read_in(region.model_call):
            raise NotSafe
        # Such as a recurrent state, or a running total, which every piece would advance.
        for name in self._given & self._assigned:
            if name not in split_names or name in self._kept or region.is_carried(name):
                raise NotSafe
        self._names = {name: region.script.unused(f"{name}_piece") for name in (*split_names, *self._kept)}

    def _first_use(self, name: str) -> tuple[int, int]:
        nodes = (node for statement in self._inside for node in ast.walk(statement) if isinstance(node, ast.Name))
        return min((node.lineno, node.col_offset) for node in nodes if node.id == name)

    def _require_movable(self) -> None:
        statements = self._region.statements
        if not all(map(_only_assigns, self._needed)):
            raise NotSafe
        for statement in self._clearing:
            if read_in(statement) & set[str]().union(*map(assigned_in, statements)):
                raise NotSafe
        for statement in self._later:
            following = [other for other in self._needed if statements.index(other) > statements.index(statement)]
            if (read_in(statement) | assigned_in(statement)) & set[str]().union(*map(assigned_in, following)):
                raise NotSafe
        for node in (node for statement in (*self._needed, *self._later) for node in ast.walk(statement)):
            trains = isinstance(node, ast.Call) and called_name(node) in ("step", "backward", "zero_grad", "grad")
            if trains or isinstance(node, _LEAVES_THE_PASS) or getattr(node, "attr", "") == "grad":
                raise NotSafe
        for node in (node for statement in self._inside for node in ast.walk(statement)):
            is_given = isinstance(node, ast.Name) and node.id in self._given
            name = getattr(node, "id", "") if is_given else getattr(node, "attr", "")
            if _NAMES_THE_BATCH.search(name) or (isinstance(node, ast.Call) and called_name(node) == "next"):
                raise NotSafe

    def _split_of(self, name: str) -> _Split | None:
        """None for what is the same in every piece."""
        variable = self._region.facts.before.get(name)
        if variable is None or variable.kind == "weights":
            return None
        if variable.number == self._rows or (variable.has_graph and any(variable.shapes)):
            raise NotSafe
        axes = {self._axis_of(shape) for shape in variable.shapes}
        nodes = [node for statement in self._inside for node in ast.walk(statement)]
        uses = [self._region.script.parents[node] for node in nodes if getattr(node, "id", None) == name]
        if axes <= {None}:
            may_hold_rows = any(size % self._rows == 0 for shape in variable.shapes for size in shape[: self._axis + 1])
            is_data_set = all(isinstance(use, ast.Subscript) for use in uses) and variable.kind == "tensor"
            if may_hold_rows and not is_data_set and variable.kind != "holder":
                raise NotSafe
            return None
        methods = {use.attr for use in uses if isinstance(use, ast.Attribute)}
        axis = axes.pop()
        if (
            axes
            or axis is None
            or variable.kind == "holder"
            or (variable.kind != "tensor" and methods - set(_OF_ANY_MAPPING))
        ):
            raise NotSafe
        return _Split(name, variable, axis)

    def _axis_of(self, shape: tuple[int, ...]) -> int | None:
        axis = self._axis if len(shape) > 1 else 0
        return axis if shape[axis : axis + 1] == (self._rows,) else None

    def edit(self, count: int) -> Edit:
        region, names, first = self._region, self._names, self._splits[0]
        if not 1 < count <= self._rows:
            raise NotSafe
        share = region.script.unused("share")
        starts, additions, ends = self._gathering(share)
        body = [line for statement in self._needed for line in region.lines(statement, names)]
        if self._is_mean or any(region.facts.after[name].reduction == "mean" for name in self._kept):
            body.append(f"{share} = {first.rows_in(names[first.name])} / {first.rows_in(first.name)}")
        body += region.lines(region.backward, names, [(region.loss, self._weighted(share))] if self._is_mean else ())
        pieces = ", ".join(split.pieces(count) for split in self._splits)
        targets = ", ".join(names[split.name] for split in self._splits)
        lines = [
            *(line for statement in self._clearing for line in region.lines(statement) if line),
            *starts,
            f"for {targets} in {f'zip({pieces})' if len(self._splits) > 1 else pieces}:",
            *region.indented(line for line in (*body, *additions) if line),
            *ends,
            *(line for statement in self._later for line in region.lines(statement)),
        ]
        split = " and ".join(split.name for split in self._splits)
        edit = Edit(
            (region.replaced_by(lines),), says=f"a loop over {count:,} pieces of {split}, before the one update"
        )
        return replace(edit, alters=_DRAWS_AGAIN) if self._draws_for_the_input() else edit

    def _draws_for_the_input(self) -> bool:
        """The dry run sees only what is drawn once the model has been called."""
        script = self._region.script
        calls = [node for statement in self._needed for node in ast.walk(statement) if isinstance(node, ast.Call)]
        called = {called_name(call) for call in calls}
        helpers = [node for node in script.tree.body if isinstance(node, ast.FunctionDef) and node.name in called]
        code = [*(script.code(call.func) for call in calls), *map(script.code, helpers)]
        return any(map(_DRAWS.search, code))

    def _weighted(self, share: str) -> str:
        """Brackets that stand around the loss are outside its node, and so they stay."""
        region, loss = self._region, self._region.loss
        code = region.code(loss, self._names)
        is_product = isinstance(loss, ast.BinOp) and isinstance(loss.op, ast.Mult | ast.Div)
        if not is_product and not isinstance(loss, ast.Name | ast.Call | ast.Attribute | ast.Subscript):
            code = f"({code})"
        has_brackets = region.script.text.contents[: region.script.start(loss)].rstrip().endswith("(")
        return f"{code} * {share}" if has_brackets else f"({code} * {share})"

    def _gathering(self, share: str) -> tuple[Sequence[str], Sequence[str], Sequence[str]]:
        """The lines before, in and after the loop that give each variable which is read later its whole value."""
        starts, additions, ends = [], [], []
        for name in self._kept:
            variable, piece = self._region.facts.after.get(name), f"{self._names[name]}.detach()"
            torch = self._region.script.name_for("torch")
            if variable and variable.reduction in ("mean", "sum"):
                starts.append(f"{name} = 0")
                additions.append(
                    f"{name} += {piece} * {share}" if variable.reduction == "mean" else f"{name} += {piece}"
                )
            elif variable and variable.row_axis is not None and torch:
                starts.append(f"{name} = []")
                additions.append(f"{name}.append({piece})")
                axis = f", dim={variable.row_axis}" if variable.row_axis else ""
                ends.append(f"{name} = {torch}.cat({name}{axis})")
            else:
                raise NotSafe
        return starts, additions, ends


def _only_assigns(statement: ast.stmt) -> bool:
    """To plain variables, so that running it once for each piece has no other effect."""
    if isinstance(statement, ast.With | ast.If):
        return all(map(_only_assigns, (*statement.body, *getattr(statement, "orelse", ()))))
    stores = (node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store))
    is_plain = all(isinstance(node, ast.Name | ast.Tuple | ast.List | ast.Starred) for node in stores)
    return isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Assert) and is_plain


def _read_before_assigned(statements: Sequence[ast.stmt]) -> set[str]:
    read: set[str] = set()
    assigned: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.With):
            own = set[str]().union(*map(read_in, statement.items), _read_before_assigned(statement.body))
        elif isinstance(statement, ast.If):
            own = (
                read_in(statement.test)
                | _read_before_assigned(statement.body)
                | _read_before_assigned(statement.orelse)
            )
        else:
            own = read_in(statement)
        read |= own - assigned
        assigned |= surely_assigned_in(statement)
    return read
