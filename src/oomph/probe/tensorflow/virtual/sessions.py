"""Graph sessions. A run's input pipeline is really run, by the real session, and the rest on the virtual device."""

import re
import weakref
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Set

from . import compat
from .compat import numpy
from .filled_queues import FilledQueues, queue_operations_among
from .graph_size import GraphSize
from .iterators import Iterators, starts_among, streams_among
from .machine import Machine
from .nodes import Program
from .programs import Draft, upstream
from .real import is_for_the_host, value_of_array
from .tensors import Value, Variable, count_of
from .variables import DECLARATIONS

_NEVER_REAL = re.compile(r"^(?:Save|Restore|MergeV2|ShardedFilename|Assert|Print|Optional)|Summary$")
_MOST_SCORES = 1024  # a result with no more elements is taken for losses or metrics, which are not fed back
_MOST_IN_VAIN = 1 << 27  # elements of results, after the job has run out of memory
_LAYERS = re.compile(r"Conv[23]D|MatMul|Einsum")


class _Route(NamedTuple):
    really_fetched: List[Any]
    really_run: List[Any]
    program: Optional[Program]  # None if it is all real
    reads: List[Any]  # of the real operations, those that take a batch from a stream
    starts: List[Any]  # and those that start an iterator
    queued: List[Any]  # and those that fill or read a queue


class _State:
    def __init__(self, config: Any, iterators: Iterators, queues: FilledQueues) -> None:
        self.config, self.iterators, self.queues = config, iterators, queues
        self.variables: Dict[str, Variable] = {}
        self.routes: Dict[Any, _Route] = {}


class Sessions:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._size = machine, GraphSize(machine)
        self._states: Any = weakref.WeakKeyDictionary()
        self._has_made_up_arrays = False  # the job was given some, so what it feeds may follow from them
        self._given_in_vain = 0
        base = compat.session.BaseSession
        self._really, start = base._do_run, base.__init__

        def initialize(session: Any, target: str = "", graph: Any = None, config: Any = None) -> None:
            if target:
                machine.run.refuse("the job's session runs on a server, and oomph plans only local ones")
            reference = weakref.ref(session)

            def fetch(tensors: List[Any], feeds: Dict[Any, Any]) -> Any:
                return self._really(reference(), None, [], tensors, feeds, None, None)

            self._states[session] = _State(config, Iterators(machine.run.loops, fetch), FilledQueues(machine.run))
            start(session, target, graph, machine.devices.for_session(config))

        def do_run(session: Any, handle: Any, targets: Any, fetches: Any, feeds: Any, *rest: Any) -> List[Any]:
            if handle is not None:
                machine.run.abandon("partial_run")
            return self._run(session, list(targets), list(fetches), feeds)

        def make_callable(session: Any, fetches: Any, feed_list: Any = None, accept_options: bool = False) -> Any:
            return lambda *values, **options: session.run(fetches, dict(zip(feed_list or (), values)))

        base.__init__, base._do_run, base.make_callable = initialize, do_run, make_callable
        base._make_callable_from_options = _callable
        machine.run.hooks.wrap(base, "close", "sessions", after=lambda _, session: self._states.pop(session, None))

    def _run(self, session: Any, targets: List[Any], fetches: List[Any], feeds: Dict[Any, Any]) -> List[Any]:
        machine, state = self._machine, self._states[session]
        fed = [compat.fed_tensor(key) for key in feeds]
        key = tuple(tuple(part.name for part in parts) for parts in (targets, fetches, fed))
        if key not in state.routes:
            state.routes[key] = self._route(session.graph, state, targets, fetches, fed)
        route = state.routes[key]
        fetched, program, arrays = route.really_fetched, route.program, self._run_really(session, route, feeds)
        if program is None:
            return arrays
        arrays = [*feeds.values(), *arrays]
        machine.origins.dialect = "keras-tf1" if machine.origins.dialect.startswith("keras") else "tf1"
        tensors = fed + fetched
        arguments = [value_of_array(array, tensor.dtype.base_dtype) for array, tensor in zip(arrays, tensors)]
        for value, array in zip(arguments, arrays) if not self._has_made_up_arrays else ():
            value.recipe = None if value.is_known else array
        holds = [machine.take_in(value, tensor.op.name) for value, tensor in zip(arguments, tensors)]
        results, kept = machine.run_program(program, arguments, state.variables, machine.devices.default)
        self._size.look(session.graph)
        answers = [machine.real.array_of(value, tensor.op.type)[()] for value, tensor in zip(results, fetches)]
        if any(not value.is_known for value in results):
            machine.run.made_up.note_read()
        self._has_made_up_arrays |= any(map(_may_be_fed_back, results))
        if arguments:  # without any, it only reads the weights, to save them
            self._count_handed_over(sum(count_of(value.shape) for value in results))
        del holds, kept
        return answers

    def _count_handed_over(self, elements: int) -> None:
        """The job's own work on results as large as photographs takes minutes, in vain if it has run out already."""
        self._machine.run.ledger.handed_over += elements
        if self._machine.has_run_out:
            self._given_in_vain += elements
        if self._given_in_vain > _MOST_IN_VAIN:
            self._machine.run.end_early("the dry run was ended early, since the job had already run out of memory")

    def _run_really(self, session: Any, route: _Route, feeds: Dict[Any, Any]) -> List[Any]:
        """Batches come from the streams, and the real session does the rest."""
        state, fetches = self._states[session], route.really_fetched
        iterators, queues = state.iterators, state.queues
        if not fetches and queues.holds_back(route.queued, session):
            return []
        batches = iterators.take(route.reads, feeds) + queues.repeated(route.queued)
        taken = {tensor.name: array for tensor, array in batches}
        rest, found = [tensor for tensor in fetches if tensor.name not in taken], []
        if rest or route.really_run:
            feeds = dict(feeds)
            for tensor, batch in batches:
                key = compat.feed_key(tensor, self._machine.is_version_2)
                feeds[key] = numpy.asarray(batch, tensor.dtype.as_numpy_dtype)
            found = self._really(session, None, route.really_run, rest, feeds, None, None)
            iterators.note(route.starts, feeds, zip(rest, found))
        taken.update(zip((tensor.name for tensor in rest), found))
        queues.note(route.queued, taken if route.program else {})  # what the job reads for itself stays real
        return [taken[tensor.name] for tensor in fetches]

    def _route(self, graph: Any, state: _State, targets: List[Any], fetches: List[Any], fed: List[Any]) -> _Route:
        given = {tensor.name for tensor in fed}
        wanted = [tensor.op for tensor in fetches if tensor.name not in given] + targets
        operations = upstream(wanted, lambda tensor: tensor.name in given)
        of_the_model = _of_the_model(operations, given)
        sources = {op for op in operations if op not in of_the_model and _is_source(op)}
        virtual = upstream(wanted, lambda tensor: tensor.name in given, sources)
        if not virtual or (sources and not of_the_model and all(op.type != "VariableV2" for op in virtual)):
            return _route_through(operations, fetches, targets, None)
        used = [*fetches, *(tensor for operation in virtual for tensor in operation.inputs)]
        used = list({t.name: t for t in used if t.op in sources and t.name not in given}.values())
        # A table's or an iterator's handle cannot be fetched, so what the model does with one is made up.
        fetched = [tensor for tensor in used if not _is_handle(tensor)]
        sources -= {tensor.op for tensor in used if _is_handle(tensor)}
        controls = [*targets, *(control for operation in virtual for control in operation.control_inputs)]
        # The pipeline keeps its counters in variables, so those are set in both places.
        counters = [op for op in virtual if op.type in ("Assign", "AssignVariableOp") and op not in of_the_model]
        really_run = [op for op in {*controls} if op in sources] + [op for op in counters if _is_at_top(op)]
        draft = Draft(graph, fed + fetched, self._machine, is_function=False)
        real = upstream([*(tensor.op for tensor in fetched), *really_run], lambda tensor: tensor.name in given)
        program = draft.program(fetches, targets, state.config, sources)
        return _route_through(real, fetched, really_run, program)


def _route_through(real: List[Any], fetched: List[Any], targets: List[Any], program: Optional[Program]) -> _Route:
    return _Route(
        fetched, targets, program, streams_among(real, targets), starts_among(real), queue_operations_among(real)
    )


def _may_be_fed_back(result: Value) -> bool:
    """Weights are fetched too, as they are saved or set, but no data is made from them."""
    is_a_weight = result.buffer is not None and result.buffer.is_pinned
    return not result.is_known and not is_a_weight and count_of(result.shape) > _MOST_SCORES


def _is_handle(tensor: Any) -> bool:
    return bool(tensor.dtype.name in ("resource", "variant") or tensor.dtype._is_ref_dtype)


def _is_at_top(operation: Any) -> bool:
    return operation._control_flow_context is None


def _is_source(operation: Any) -> bool:
    return is_for_the_host(operation.type) and _is_at_top(operation) and not _NEVER_REAL.search(operation.type)


def _of_the_model(operations: Sequence[Any], given: Set[str]) -> Set[Any]:
    """What depends on a weight or on a checkpoint, or on a layer: a frozen model's weights are constants."""
    is_filling_a_queue = any("Enqueue" in operation.type or operation.type == "Stage" for operation in operations)
    found = {
        operation
        for operation in operations
        if operation.type == "RestoreV2"
        or (operation.type in DECLARATIONS and operation.get_attr("dtype").is_floating)
        or (_LAYERS.search(operation.type) and not is_filling_a_queue)
    }
    count = 0
    while count != len(found):  # a loop's back edges take another pass
        count = len(found)
        for operation in operations:
            if operation not in found:
                inputs = (tensor.op for tensor in operation.inputs if tensor.name not in given)
                if any(earlier in found for earlier in (*inputs, *operation.control_inputs)):
                    found.add(operation)
    return found


def _callable(session: Any, options: Any) -> Callable[..., List[Any]]:
    """What Keras runs its steps through."""
    graph = session.graph
    fetches = [graph.as_graph_element(name) for name in (*options.fetch, *options.target)]

    def call(*values: Any, **unused: Any) -> List[Any]:
        feeds = dict(zip(options.feed, map(numpy.asarray, values)))
        links = options.tensor_connection
        if links:
            feeds.update(zip([link.to_tensor for link in links], session.run([link.from_tensor for link in links])))
        return list(session.run(fetches, feeds)[: len(options.fetch)])

    return call
