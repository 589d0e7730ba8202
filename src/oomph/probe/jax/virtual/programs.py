"""Stands in for every compiled program, an eager operation's too: runs the small ones, and only allocates the rest."""

from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

from ...dry.ledger import INPUTS, OTHER, Origin
from ...dry.operations import Step
from ...dry.session import DryRun
from . import compat, operations, values
from .compat import Executable, Source, np
from .counters import Arithmetic, Counter, is_whole_number
from .flow import Flow, flow_of
from .memory import Lease, Memory, bytes_of
from .training import Call, Training, Where, where

_MOST_TEMPORARIES = 256 << 20  # of a program that is really run
_LARGEST_CONSTANT = 1 << 20


class Machine:
    """What all programs share."""

    def __init__(self, run: DryRun, memory: Memory, on_first_use: Callable[[], None]) -> None:
        self.run, self.memory, self.training = run, memory, Training(run)
        self._on_first_use: Optional[Callable[[], None]] = on_first_use
        self._constants: Dict[int, Tuple[int, Origin]] = {}

    def wake(self) -> None:
        if self._on_first_use:
            announce, self._on_first_use = self._on_first_use, None
            announce()
        compat.collect_garbage()

    def send(self, value: Any, dtype: Any, device: Any, must_copy: bool) -> Any:
        self.wake()
        at, source, is_known = where(), None, True
        role = at.making or INPUTS
        if isinstance(value, compat.Array):
            if not must_copy and value.devices() == {device}:
                return value
            source, value = self.memory.block_of(value), compat.view_of(value)
            role = self.run.ledger.role_of(source) if source else role
            is_known = source is None or source.is_known
        shape = np.shape(value)
        dtype = np.dtype(bool) if dtype == compat.jax.dtypes.float0 else dtype
        has_data = values.is_affordable(shape, dtype) and (source is None or source.has_data)
        origin = (at.place, source.origin[1] if source else "", "device_put", shape, dtype.name)
        lease = self.memory.lease(bytes_of(shape, dtype), device, origin, role)
        return self.memory.array(shape, dtype, device, lease, value if has_data else None, is_known and has_data)

    def leaves_out(self, constant: Any) -> bool:
        size = bytes_of(constant.shape, constant.dtype)
        if size < values.TINY or 0 in getattr(constant, "strides", ()):
            return False
        origin = (where().place, "", "a constant in a compiled function", constant.shape, constant.dtype.name)
        self._constants[id(constant)] = (size, origin)
        return size > _LARGEST_CONSTANT

    def take_constants(self) -> List[Tuple[int, Origin]]:
        constants, self._constants = self._constants, {}
        return list(constants.values())


class Program:
    def __init__(self, machine: Machine, executable: Executable) -> None:
        self._machine, self._executable = machine, executable
        self._memory, self._ledger, self._policy = machine.memory, machine.run.ledger, machine.run.made_up
        self.name = executable.name
        self._flow = Flow(multiplies=True)  # unless its source says otherwise
        self._names: List[str] = []
        self._result_names: Sequence[str] = ()
        self._read_by_model: List[bool] = []
        self._donated: Sequence[bool] = ()
        self._constants: List[Tuple[int, Origin]] = []
        self._loaded: List[Lease] = []
        self._source: Optional[Source] = None  # until its operations are recorded
        self._step: Optional[Step] = None
        self._arithmetic: Optional[Arithmetic] = None
        self._places: List[Optional[int]] = []  # of the arguments that the compiler kept, among all of them
        self._argument_count = 0
        self._counters: Dict[int, Counter] = {}  # by result
        self._is_small = (
            executable.temporaries <= _MOST_TEMPORARIES
            and not (executable.has_effects or executable.writes_references)
            and all(values.is_affordable(*kind) for kind in executable.results)
        )

    def learn(self, source: Source, constants: List[Tuple[int, Origin]]) -> None:
        self._flow = flow_of(source.jaxpr, {})
        read = {id(source.jaxpr.invars[position]) for position in self._flow.read_by_model}
        self._read_by_model = [id(argument) in read for argument in source.arguments]
        places = {id(argument): place for place, argument in enumerate(source.jaxpr.invars)}
        self._arithmetic, self._argument_count = Arithmetic(source.jaxpr), len(places)
        self._places = [places.get(id(argument)) for argument in source.arguments]
        self._names, self._result_names = source.names, source.result_names
        self._donated, self._constants, self._source = source.donated, constants, source
        self._is_small = self._is_small and all(size <= _LARGEST_CONSTANT for size, _ in constants)

    def __call__(self, *args: Any) -> List[Any]:
        machine, executable, memory = self._machine, self._executable, self._memory
        machine.wake()
        self._ledger.operations += 1
        at, kept = where(), executable.kept_of(args)
        arrays = executable.on_device(kept)
        leases = [memory.leases_of(array) for array in arrays]
        call = self._describe(arrays, leases)
        *roles, passing = machine.training.begin(call, at)
        self._record(call, at)
        self._load()
        computed, is_known = self._compute(call, arrays)
        donors = self._donors(call, leases)
        numbers = self._numbers(call, arrays) if computed is None else {}
        results = []
        for index, (shape, dtype) in enumerate(call.results):
            shards = []
            for number, device in enumerate(executable.devices):
                lease = leases[donors[index]][number] if index in donors else None
                origin = (at.place, "", self.name, shape, dtype.name)
                lease = lease or memory.lease(bytes_of(shape, dtype), device, origin, roles[index])
                found = numbers.get(index, self._made_up(index)) if computed is None else computed[index][number]
                shards.append(memory.array(shape, dtype, device, lease, found, is_known or index in numbers))
            results.append(executable.result(index, shards))
        self._use_temporaries(at, passing)
        self._follow_counters(call, results)
        for position in donors.values():
            if compat.shards_of(kept[position]) and memory.leases_of(kept[position]) == leases[position]:
                kept[position].delete()
        machine.training.end(call, at)
        return results

    def _describe(self, arrays: List[Any], leases: List[List[Optional[Lease]]]) -> Call:
        shards = [(compat.shards_of(array) or [np.empty(0)])[0] for array in arrays]
        missing = len(arrays) - len(self._names)
        return Call(
            self.name,
            self._flow,
            self._names + [""] * missing,
            self._read_by_model + [False] * missing,
            [(shard.shape, shard.dtype) for shard in shards],
            [[lease.block for lease in found if lease] for found in leases],
            self._executable.results,
            self._result_names,
        )

    def _record(self, call: Call, at: Where) -> None:
        """An eager operation is a program too, but no step."""
        run, source = self._machine.run, self._source
        if self._step is not None:
            run.operations.repeat(self._step)
        elif source is not None and len(source.jaxpr.eqns) > 1 and self._ledger.phase not in ("setup", "input"):
            arguments = zip(source.arguments, call.blocks)
            roles = {id(argument): self._ledger.role_of(blocks[0]) for argument, blocks in arguments if blocks}
            self._step = operations.record(run, source.jaxpr, roles, at.place, self._flow.differentiates)
            self._source = None

    def _load(self) -> None:
        """A program keeps its own copy of the arrays that its function closed over."""
        run = self._machine.run
        if self._constants and not self._loaded:
            devices = self._executable.devices
            self._loaded = [self._memory.lease(n, d, origin, OTHER) for n, origin in self._constants for d in devices]
        if self._flow.is_unmodelled:
            run.note("unmodelled", "a Pallas kernel")
        if self._flow.is_overstated and self._memory.uses_gpu:
            run.note("estimate", "a GPU's temporaries for 16-bit products and the gradient of max pooling")

    def _compute(self, call: Call, arrays: List[Any]) -> Tuple[Optional[List[List[Any]]], bool]:
        """The results, if they are worth computing, and whether they are true."""
        blocks, flow = [block for found in call.blocks for block in found], self._flow
        if not self._is_small or flow.multiplies or flow.differentiates:
            return None, False
        if all(block.is_known for block in blocks):
            return self._executable.compute(arrays), True
        is_tiny = all(bytes_of(*kind) <= values.TINY for kind in call.results)
        if not is_tiny or flow.loops or not all(block.has_data for block in blocks):
            return None, False
        computed = self._executable.compute(arrays)
        # Made-up values must not look like a fault.
        return [[np.nan_to_num(shard, nan=0.5) for shard in shards] for shards in computed], False

    def _made_up(self, index: int) -> Any:
        shape, dtype = self._executable.results[index]
        if bytes_of(shape, dtype) > values.TINY:
            return None
        is_index = bool(shape) and dtype.kind in "iu"
        return 0 if is_index else self._policy.value(dtype.kind, self.name)

    def _numbers(self, call: Call, arrays: List[Any]) -> Dict[int, Any]:
        """The results that follow from true whole numbers alone."""
        if self._arithmetic is None or not any(is_whole_number(*kind) for kind in call.results):
            return {}
        arguments: List[Any] = [None] * self._argument_count
        for place, kind, blocks, array in zip(self._places, call.arguments, call.blocks, arrays):
            if place is not None and is_whole_number(*kind) and all(block.is_known for block in blocks):
                arguments[place] = compat.view_of(compat.shards_of(array)[0])
        results = self._arithmetic.results(arguments)[: len(call.results)]
        return {index: number for index, number in enumerate(results) if number is not None}

    def _follow_counters(self, call: Call, results: List[Any]) -> None:
        """What comes of a number that the job passes in afresh is made again in the next real turn."""
        for index, (shape, dtype) in enumerate(call.results):
            if not shape and dtype.kind in "iu" and (shape, dtype) in call.arguments:
                counter = self._counters.setdefault(index, Counter())
                counter.follow([lease for lease in self._memory.leases_of(results[index]) if lease])
                self._machine.run.loops.counters.add(counter)

    def _donors(self, call: Call, leases: List[List[Optional[Lease]]]) -> Dict[int, int]:
        """Which argument's memory each result takes over. As in JAX, a match in shape comes before one in size."""
        room = self._executable.aliased
        donors: Dict[int, int] = {}
        spare = [at for at, is_donated in enumerate(self._donated[: len(leases)]) if is_donated and leases[at]]
        for key_of in (lambda kind: kind, lambda kind: bytes_of(*kind)) if spare else ():
            waiting: Dict[Any, List[int]] = {}
            for position in sorted(set(spare) - set(donors.values())):
                waiting.setdefault(key_of(call.arguments[position]), []).append(position)
            for index, kind in enumerate(call.results):
                if index not in donors and waiting.get(key_of(kind)) and bytes_of(*kind) <= room:
                    donors[index] = waiting[key_of(kind)].pop(0)
                    room -= bytes_of(*kind)
        return donors

    def _use_temporaries(self, at: Where, role: int) -> None:
        """XLA takes them all as one block, for as long as the program runs."""
        size = self._executable.temporaries
        if size:
            origin = (at.place, "", f"the temporaries of {self.name}", (size,), "uint8")
            for device in self._executable.devices:
                self._memory.lease(size, device, origin, role)
