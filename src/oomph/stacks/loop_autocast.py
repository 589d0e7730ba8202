"""Patches a hand-written PyTorch loop to run its forward pass under autocast, with a scaler for float16."""

import ast
import re

from oomph.model.edit import Edit, Splice
from oomph.model.job import Job
from oomph.stacks.region import NotSafe, Region, assigned_in, read_in, region_of
from oomph.stacks.script import called_name

_SCALER_FOR_ANY_DEVICE = (2, 3)


def under_autocast(job: Job, dtype: str) -> Edit | None:
    if job.training.refuses_autocast or job.training.weight_type != "float32":
        return None
    try:
        return _Patch(job, region_of(job), dtype).edit()
    except NotSafe:
        return None


class _Patch:
    def __init__(self, job: Job, region: Region, dtype: str) -> None:
        self._job, self._region, self._script, self._dtype = job, region, region.script, dtype
        self._torch = self._script.name_for("torch") or "torch"
        self._device = "cpu" if job.is_on_cpu else "cuda"
        self._scaler = self._script.unused("scaler") if dtype == "float16" else None
        code = "".join(map(self._script.code, (*region.statements, region.backward)))
        is_scaled = not isinstance(self._script.parents[region.loss], ast.Attribute)
        # The loop has its own switch for it, or a library's.
        if re.search(r"autocast|\bamp\b", code) or (is_scaled and self._scaler):
            raise NotSafe

    def edit(self) -> Edit:
        region = self._region
        lines = self._model_alone() if self._job.training.full_precision_sites else self._whole_pass()
        splices, trailing = self._scaled_step() if self._scaler else ([], None)
        splices += [region.replaced_by(lines, trailing), *self._preamble()]
        what = "the model's call" if self._job.training.full_precision_sites else "the forward pass"
        scaler = ", with a GradScaler" if self._scaler else ""
        return Edit(tuple(splices), says=f"{self._dtype} autocast around {what}{scaler}")

    def _within(self, lines: list[str]) -> list[str]:
        opening = f'with {self._torch}.autocast("{self._device}", dtype={self._torch}.{self._dtype}):'
        return [opening, *self._region.indented(lines)]

    def _whole_pass(self) -> list[str]:
        region, needed = self._region, self._region.needed()
        has_work = any(isinstance(node, ast.Call) for node in ast.walk(region.loss))
        if not needed and not has_work:
            raise NotSafe
        count = len(region.statements) if has_work else region.statements.index(needed[-1]) + 1
        wrapped, rest = region.statements[:count], region.statements[count:]
        inside = [line for statement in wrapped for line in region.lines(statement)]
        loss = self._script.unused("loss") if has_work else None
        if loss:
            inside.append(f"{loss} = {region.code(region.loss)}")
        # NumPy has no bfloat16. A wide copy is made as late as it can be, since it is as large as two narrow ones.
        kept = [
            name for name in self._float_arrays(wrapped) if region.is_read_outside(name, [*wrapped, region.backward])
        ]
        early = [name for name in kept if any(name in read_in(statement) for statement in rest)]
        return [
            *self._within(inside),
            *map(_widened, early),
            *(line for statement in rest for line in region.lines(statement)),
            *self._backward(loss),
            *(_widened(name) for name in kept if name not in early),
        ]

    def _model_alone(self) -> list[str]:
        """The loss has an operation that autocast refuses, so it gets the model's output in float32."""
        region, call = self._region, self._region.model_call
        first = region.statements[0] if region.statements else None
        if first is None or not region.facts.model.is_direct or self._script.statement_of(call) is not first:
            raise NotSafe
        rest = [line for statement in region.statements[1:] for line in region.lines(statement)]
        if isinstance(first, ast.Assign) and first.value is call:
            outputs = self._float_arrays([first])
            if set(outputs) != assigned_in(first):
                raise NotSafe
            return [*self._within(region.lines(first)), *map(_widened, outputs), *rest, *self._backward(None)]
        around = self._script.parents[call]
        if not isinstance(first, ast.Assign) or isinstance(around, ast.Starred | ast.Subscript):
            raise NotSafe
        output = self._script.unused("output")
        using = region.lines(first, parts=[(call, f"{output}.float()")])
        return [*self._within([f"{output} = {region.code(call)}"]), *using, *rest, *self._backward(None)]

    def _float_arrays(self, statements: list[ast.stmt]) -> list[str]:
        after = self._region.facts.after
        names = sorted(set[str]().union(*map(assigned_in, statements)) & set(after))
        return [name for name in names if after[name].is_float and any(after[name].shapes)]

    def _backward(self, loss: str | None) -> list[str]:
        region = self._region
        if self._scaler:
            whole = region.backward.value if isinstance(region.backward, ast.Expr) else region.loss
            scaled = f"{self._scaler}.scale({loss or region.code(region.loss)}).backward()"
            return region.lines(region.backward, parts=[(whole, scaled)])
        lines = region.lines(region.backward, parts=[(region.loss, loss)] if loss else ())
        return [
            line.replace(f"({loss}).backward", f"{loss}.backward", 1) if line.startswith("(") else line
            for line in lines
        ]

    def _scaled_step(self) -> tuple[list[Splice], list[str] | None]:
        """The scaler takes the step. Whatever reads the gradients before that must see them unscaled."""
        script, region, steps = self._script, self._region, self._job.invocations_of("step")
        is_here = len(steps) == 1 and steps[0].site.file == region.facts.backward.site.file
        call = script.call_of(steps[0]) if is_here and len(self._job.invocations_of("optimizer")) == 1 else None
        if call is None or not isinstance(call.func, ast.Attribute) or called_name(call) != "step" or call.args:
            raise NotSafe
        step, optimizer = script.statement_of(call), script.code(call.func.value)
        if not isinstance(step, ast.Expr) or step.value is not call or call.keywords:
            raise NotSafe
        new: dict[ast.stmt, list[str]] = {step: [f"{self._scaler}.step({optimizer})", f"{self._scaler}.update()"]}
        reader = self._first_reader_of_gradients(step)
        unscale = f"{self._scaler}.unscale_({optimizer})"
        trailing: list[str] = []
        for statement in region.trailing:
            if statement is reader:
                trailing.append(unscale)
            trailing += new.get(statement) or region.lines(statement)
        splices = [script.above(reader, unscale)] if reader and reader not in region.trailing else []
        if step not in region.trailing:
            gap = "; " if script.before(step).strip() else script.newline + script.indent_of(step)
            splices.append(script.replacing(step, gap.join(new[step])))
        return splices, trailing

    def _first_reader_of_gradients(self, step: ast.stmt) -> ast.stmt | None:
        """Between backward and the step. Unscaling can be done only once an update, so it must be beside the step."""
        script, backward = self._script, self._region.backward
        outer = next((node for node in script.ancestors(step) if node in script.ancestors(backward)), script.tree)
        if isinstance(outer, ast.Module | ast.ClassDef):
            raise NotSafe
        between = [
            node
            for node in ast.walk(outer)
            if isinstance(node, ast.stmt)
            and script.end(backward) <= script.start(node)
            and script.end(node) <= script.start(step)
        ]
        weights = {name for name, variable in self._region.facts.after.items() if variable.kind == "weights"}
        readers = [
            node for node in between if read_in(node) & weights or re.search(r"grad(?!\w*acc)|param", script.code(node))
        ]
        first = min(readers, key=script.start, default=None)
        if script.start(step) < script.start(backward) or (first and first not in script.block_of(step)):
            raise NotSafe
        return first

    def _preamble(self) -> list[Splice]:
        """At the top level, so that the scaler outlives a function that is called for each epoch."""
        script, region = self._script, self._region
        top = next(node for node in script.ancestors(region.backward) if node in script.tree.body)
        assert isinstance(top, ast.stmt)
        earlier = script.text.contents[: script.start(top)]
        lines = []
        if not script.name_for("torch") or not re.search(r"^\ufeff?import .*\btorch\b", earlier, re.MULTILINE):
            lines.append("import torch" if self._torch == "torch" else f"import torch as {self._torch}")
        if self._scaler:
            # A scaler asks for the GPUs as it is made, after which they can no longer be chosen.
            if "CUDA_VISIBLE_DEVICES" in script.text.contents[script.start(top) :]:
                raise NotSafe
            is_new = (self._job.version_of("torch") or _SCALER_FOR_ANY_DEVICE) >= _SCALER_FOR_ANY_DEVICE
            maker = f'amp.GradScaler("{self._device}")' if is_new else "cuda.amp.GradScaler()"
            lines.append(f"{self._scaler} = {self._torch}.{maker}")
        if isinstance(top, ast.FunctionDef | ast.ClassDef) and lines:
            lines += ["", ""]
        return [script.above(top, script.newline.join(lines))] if lines else []


def _widened(name: str) -> str:
    return f"{name} = {name}.float()"
