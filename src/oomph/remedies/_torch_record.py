"""Records the operations that a PyTorch call runs, without computing its activations or changing anything."""

import gc
import weakref
from collections import deque
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Sequence, Set, Tuple

import torch

from ._nests import leaves_of, map_leaves
from ._pieces import NotPerRowError

CAN_RECORD = hasattr(torch, "Tag") and hasattr(torch.Tensor, "untyped_storage")
_DispatchMode: Any = import_module("torch.utils._python_dispatch").TorchDispatchMode if CAN_RECORD else object
_FunctionMode: Any = torch.overrides.TorchFunctionMode if CAN_RECORD else object

SELECTION = "a selection by a mask"
RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_LAYERS = ("mm", "convolution", "embedding", "norm", "attention", "rnn", "upsample")
_READS_VALUES = ("tolist", "numpy", "__array__", "__dlpack__", "__reduce_ex__", "__repr__", "data_ptr")
_UNMARKED_VIEWS = (
    "_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "squeeze_", "unsqueeze_", "t_", "transpose_",
    "as_strided_",
)  # fmt: skip
_MOST_VALUES = 1 << 26  # in one computed mask
_MOST_LAYOUTS = 10_000
_layouts: Dict[Any, Any] = {}


class Seen:
    """A tensor as an operation met it. `value` is kept only where it may be what a loss divides by."""

    def __init__(self, tensor: Any, storage: int, value: Any = None) -> None:
        self.storage, self.value, self.dtype = storage, value, tensor.dtype
        self.shape, self.stride, self.offset = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        self.is_alone = tensor.untyped_storage().nbytes() == tensor.element_size()


class Step(NamedTuple):
    """`operator` is None where Python reads a tensor's values."""

    name: str
    operator: Any
    arguments: Dict[str, Any]
    outputs: List[Seen]
    is_view: bool = False
    is_in_place: bool = False
    is_random: bool = False


class Record(NamedTuple):
    inputs: List[Seen]
    steps: List[Step]
    output: Any
    answers: List[bool]  # to each `if tensor:`
    keeps_tensors: bool  # somewhere outside its output


def record(call: Callable[..., Any], batch: Any, model: Any, device: Any, answers: Sequence[bool] = ()) -> Record:
    """Whatever is computed from a weight or a meta tensor has only a shape. The rest, such as a mask, is computed on
    `device`. Each `if tensor:` gets the next of the answers, if any is left."""
    if not CAN_RECORD:
        raise NotPerRowError("checking that rows are independent needs PyTorch 2.1 or later")
    recorder = _Recorder(device)
    reader = _Reader(recorder, answers)
    inputs = [recorder.seen(leaf) for leaf in leaves_of(batch) if torch.is_tensor(leaf)]
    try:
        with _undone(model), torch.inference_mode(False), torch.no_grad(), reader, recorder:
            output = call(*batch)
        output = map_leaves(lambda leaf: recorder.seen(leaf) if torch.is_tensor(leaf) else leaf, _plain(output))
    finally:
        keeps_tensors = _take_back(recorder.made)
    return Record(inputs, recorder.steps, output, reader.answers, keeps_tensors)


def _plain(output: Any) -> Any:
    """Its leaves. An output that could not be put together again fails here, before any piece has run."""
    return leaves_of(map_leaves(lambda leaf: leaf, output))


def _take_back(made: List[Any]) -> bool:
    """Removes the recording's tensors from any list that the call put them in, and says whether any was kept."""
    if any(reference() is not None for reference in made):
        gc.collect()
    kept = tuple(tensor for tensor in (reference() for reference in made) if tensor is not None)
    if not kept:
        return False
    entries = (*kept, *(holder for holder in gc.get_referrers(*kept) if type(holder) is tuple))
    numbers = set(map(id, entries))
    for holder in gc.get_referrers(*entries):
        if isinstance(holder, (list, deque)):
            remaining = [item for item in holder if id(item) not in numbers]
            holder.clear()
            holder.extend(remaining)
    return True


@contextmanager
def _undone(model: Any) -> Iterator[None]:
    """A module may cache a tensor, and so does autocast. Neither may keep one that has no values."""
    parts = list(getattr(model, "modules", list)())
    if any(isinstance(weight, torch.nn.UninitializedParameter) for p in parts for weight in p._parameters.values()):
        raise NotPerRowError("the model's weights do not exist yet")
    holders = [held for part in parts for held in (vars(part), *vars(part).values()) if isinstance(held, (dict, list))]
    saved = [(holder, holder.copy()) for holder in holders]
    for part in parts:
        if isinstance(part, (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)):
            part.forward = part.module.forward
    torch.clear_autocast_cache()
    try:
        yield
    finally:
        torch.clear_autocast_cache()
        for holder, before in saved:
            if isinstance(holder, list):
                holder[:] = before
            elif holder or before:
                holder.clear()
                holder.update(before)


class Answering(_FunctionMode):
    """Makes a piece take the branches that the whole batch takes, as at `if mask.all():`."""

    def __init__(self, answers: Sequence[bool]) -> None:
        super().__init__()
        self._remaining = iter(answers)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        answer = next(self._remaining, None) if getattr(function, "__name__", "") == "__bool__" else None
        return function(*args, **(kwargs or {})) if answer is None else answer


class _Reader(_FunctionMode):
    """Sees the ways in which values reach Python without an operation."""

    def __init__(self, recorder: "_Recorder", answers: Sequence[bool]) -> None:
        super().__init__()
        self._recorder, self._given = recorder, iter(answers)
        self.answers: List[bool] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, steps = getattr(function, "__name__", ""), self._recorder.steps
        if name in ("to", "cuda", "cpu", "type_as"):
            return _converted(*args, **(kwargs or {}))
        if name == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool and args[1].dim():
            return self._recorder.select(*args)
        if name in RECURRENT:
            return self._recorder.recurrent(name, function, args)
        if name in _READS_VALUES:
            self._recorder.read(name, args[0])
        start = len(steps)
        result = function(*args, **(kwargs or {}))
        if name == "__bool__":
            del steps[start:]
            result = next(self._given, result)
            self.answers.append(result)
        elif name == "one_hot" and (*args[1:], (kwargs or {}).get("num_classes", -1))[0] != -1:
            steps[start:] = [step for step in steps[start:] if step.operator]  # it only checks the labels' range
        return result


def _converted(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """Only its type. Whether a move copies depends on the machine, and the recording must not."""
    dtypes = [given.dtype if torch.is_tensor(given) else given for given in (*args, *kwargs.values())]
    dtype = next((given for given in dtypes if isinstance(given, torch.dtype)), tensor.dtype)
    return torch.ops.aten.to.dtype(tensor, dtype, copy=kwargs.get("copy", False))


class _Recorder(_DispatchMode):
    def __init__(self, device: Any) -> None:
        super().__init__()
        self._device = device
        self.steps: List[Step] = []
        self.made: List[Any] = []
        self._storages: Dict[int, Any] = {}
        self._own: Set[int] = set()
        self._stale: Set[int] = set()  # a write to these was left out
        self._reference = import_module("torch.multiprocessing.reductions").StorageWeakRef

    def _storage_of(self, tensor: Any) -> int:
        """A weak reference keeps its address from being used again."""
        reference = self._reference(tensor.untyped_storage())
        self._storages.setdefault(reference.cdata, reference)
        return int(reference.cdata)

    def _has_values(self, tensor: Any) -> bool:
        return not tensor.is_meta and self._storage_of(tensor) not in self._stale

    def seen(self, tensor: Any, keeps_value: bool = False) -> Seen:
        is_known = (keeps_value or tensor.numel() == 1) and self._has_values(tensor) and not tensor.requires_grad
        return Seen(tensor, self._storage_of(tensor), tensor.clone() if is_known else None)

    def read(self, name: str, tensor: Any) -> None:
        if not self._has_values(tensor):
            raise NotPerRowError("its Python code reads a computed value, with .item(), .numpy(), `if` or the like")
        self.steps.append(Step(name, None, {"self": Seen(tensor, self._storage_of(tensor))}, []))

    def select(self, tensor: Any, mask: Any) -> Any:
        """`tensor[mask]`, as if the mask kept everything, so that its size still follows the number of rows."""
        if not self._has_values(mask):
            raise NotPerRowError("it selects by a mask that is computed from the weights")
        source, mask = tensor.flatten(0, mask.dim() - 1), mask.flatten()
        start, result = len(self.steps), source.clone()
        given = {"self": self.seen(source), "mask": self.seen(mask, keeps_value=True)}
        self.steps[start:] = [Step(SELECTION, torch.ops.aten.clone.default, given, [self.seen(result)])]
        return result

    def recurrent(self, name: str, function: Any, args: Any) -> Any:
        """One step, where its operations would be thousands, and differ from device to device."""
        if not isinstance(args[3], bool):
            raise NotPerRowError(f"{name} is given a packed sequence")
        source, states, weights, _, _, dropout, is_training, is_two_way, batch_first = args
        start, states = len(self.steps), leaves_of(states)
        shapes = [(*source.shape[:2], states[0].shape[-1] * (1 + is_two_way)), *(state.shape for state in states)]
        result = tuple(torch.empty(shape, dtype=source.dtype, device="meta") for shape in shapes)
        given = map_leaves(self.seen, {"input": source, "hx": states, "weights": weights})
        is_random = bool(dropout and is_training)
        given["batch_first"] = batch_first
        self.steps[start:] = [Step(name, function, given, [*map(self.seen, result)], is_random=is_random)]
        return result

    def _computed(self, operator: Any, args: Any, kwargs: Dict[str, Any], shapes: Any) -> Any:
        """Code that makes a mask asks for it on its activations' device, which here holds no values."""
        first = leaves_of(shapes)[0]
        if not torch.is_tensor(first) or first.numel() > _MOST_VALUES:
            return shapes
        if kwargs.get("device") == first.device and first.is_floating_point():
            return shapes
        return self._run(operator, args, kwargs)

    def _run(self, operator: Any, args: Any, kwargs: Dict[str, Any]) -> Any:
        def moved(leaf: Any) -> Any:
            return torch.ops.aten.to.device(leaf, self._device, leaf.dtype) if torch.is_tensor(leaf) else leaf

        if _takes_device(operator):
            kwargs = dict(kwargs, device=self._device, pin_memory=None)
        return operator(*map_leaves(moved, args), **map_leaves(moved, kwargs))

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, schema = kwargs or {}, operator._schema
        if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CompositeImplicitAutograd"):
            with self:  # in inference mode, such operations arrive whole
                return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        name = schema.name.replace("aten::", "")
        tensors = [leaf for leaf in leaves_of((args, kwargs)) if torch.is_tensor(leaf)]
        if name in ("_local_scalar_dense", "equal", "allclose"):
            for tensor in tensors:
                self.read(name, tensor)
            return operator(*args, **kwargs)
        named = {given.name: given.default_value for given in schema.arguments}
        named.update(zip(list(named), args), **kwargs)
        aliased = [given for given in schema.arguments if given.alias_info]
        written = leaves_of([named[given.name] for given in aliased if given.alias_info.is_write])
        is_view = name in _UNMARKED_VIEWS or (bool(aliased) and not written)
        is_random = torch.Tag.nondeterministic_seeded in operator.tags and named.get("dropout_p") != 0
        counts = name == "sum" or name.startswith("nll_loss")
        arguments = map_leaves(lambda leaf: self.seen(leaf, counts) if torch.is_tensor(leaf) else leaf, named)

        is_cheap = not is_random and not any(word in name for word in _LAYERS) and "::" not in name
        is_known = is_cheap and all(self._has_values(tensor) and not tensor.requires_grad for tensor in tensors)
        if is_view:
            result = operator(*args, **kwargs)
        elif written and is_known and all(self._storage_of(tensor) in self._own for tensor in written):
            result = self._run(operator, args, kwargs)
        elif written and len(schema.returns) == 1:
            self._stale.update(map(self._storage_of, written))
            result = written[0]
        elif written:
            raise NotPerRowError(f"{name} writes to its inputs in a way that cannot be followed")
        else:
            result = _shapes_of(name, operator, args, kwargs)
            if is_known:
                result = self._computed(operator, args, kwargs, result)
        made = [leaf for leaf in written or leaves_of(result) if torch.is_tensor(leaf)]
        outputs = [self.seen(tensor, keeps_value=name == "lift_fresh") for tensor in made]
        self.made += [weakref.ref(tensor) for tensor in made if not any(tensor is given for given in tensors)]
        if name == "lift_fresh" or not (is_view or written):
            self._own.update(output.storage for output in outputs)
        is_in_place = bool(written) and not is_view
        if is_in_place and not all(output.storage in self._own for output in outputs):
            name = f"kept {name}"
        self.steps.append(Step(name.rstrip("_"), operator, arguments, outputs, is_view, is_in_place, is_random))
        return result


def without_values(tensor: Any, dtype: Any = None) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=dtype or tensor.dtype, device="meta")


def _shapes_of(name: str, operator: Any, args: Any, kwargs: Dict[str, Any]) -> Any:
    """Remembered, because most of PyTorch's shape functions are written in Python."""

    def describe(leaf: Any) -> Tuple[Any, ...]:
        return (leaf.shape, leaf.stride(), leaf.dtype) if torch.is_tensor(leaf) else (repr(leaf),)

    key = (operator, tuple(kwargs), *(tuple(map(describe, leaves_of(given))) for given in (*args, *kwargs.values())))
    if key not in _layouts:
        if len(_layouts) > _MOST_LAYOUTS:
            _layouts.clear()
        if _takes_device(operator):
            kwargs = dict(kwargs, device=torch.device("meta"), pin_memory=None)
        try:
            _layouts[key] = _on_meta(operator, (args, kwargs), None)
        except RuntimeError:
            try:  # autocast leaves meta tensors alone, so their types may not match
                _layouts[key] = _on_meta(operator, (args, kwargs), torch.float32)
            except RuntimeError as error:
                why = str(error).split("\n")[0][:200]
                raise NotPerRowError(f"{name} cannot be followed without values ({why})") from None
    return map_leaves(lambda leaf: without_values(leaf) if torch.is_tensor(leaf) else leaf, _layouts[key])


def _takes_device(operator: Any) -> bool:
    return any(given.name == "device" for given in operator._schema.arguments)


def _on_meta(operator: Any, operands: Any, float_type: Any) -> Any:
    def emptied(leaf: Any) -> Any:
        if not torch.is_tensor(leaf):
            return leaf
        return without_values(leaf, float_type if leaf.is_floating_point() else None)

    args, kwargs = map_leaves(emptied, operands)
    return operator(*args, **kwargs)
