"""Keeps tf.data, which really runs, from filling RAM, and counts what its buffers would hold instead."""

import functools
import inspect
import itertools
import math
import sys
from typing import Any, Dict, Iterator, NamedTuple, Optional, Tuple

from ...core import sites
from ...dry.batches import Reading
from ...dry.buffers import bytes_in
from ...dry.ledger import Place
from . import compat, datasets
from .datasets import FROM_PYTHON, element_bytes, inputs_of, kind_of, length_of, stages_of
from .machine import Machine
from .real import zeros

_WHAT = "tf.data"
_BUFFER = "_oomph_buffer"
_LARGEST_PASSED_ON = 32 << 20  # bytes of floats from a generator, of which a pipeline holds several copies
_LARGEST_SHUFFLED = 64 << 20  # bytes
_SAMPLES = 64


class _Buffer(NamedTuple):
    kind: str
    place: Optional[Place]
    room: float  # in elements


class _Owner:
    """Of a buffer in a graph, which outlives its Python objects."""


def _hollow(part: Any) -> Any:
    is_bulk = type(part) is compat.numpy.ndarray and part.dtype.kind == "f" and part.nbytes > _LARGEST_PASSED_ON
    return zeros(part.shape, part.dtype) if is_bulk else part


def _marked(dataset: Any, kind: str, room: float) -> Any:
    vars(dataset)[_BUFFER] = _Buffer(kind, sites.caller(), room)
    return dataset


def _whole_number(size: Any) -> int:
    """0 if it is fed, or left to be tuned."""
    value = compat.tensor_util.constant_value(size) if hasattr(size, "graph") or hasattr(size, "numpy") else size
    return max(int(value or 0), 0)


def _is_in_ram_already(dataset: Any) -> bool:
    """A buffer shares the tensors of an earlier cache, or of the arrays that were sliced."""
    for stage in stages_of(inputs_of(dataset)[0]):
        if getattr(vars(stage).get(_BUFFER), "kind", "") == "cache" or kind_of(stage) == "TensorSlice":
            return True
        if not datasets.passes_on(stage):
            break
    return False


class Pipelines:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._run = machine, machine.run
        self._owners: Dict[Any, _Owner] = {}
        self._shrink_buffers()
        self._follow_generators()
        self._follow_iterators()
        choose, seeds = compat.random_seed.get_seed, itertools.count(1)

        def get_seed(op_seed: Any) -> Tuple[Any, Any]:
            """So that a job that sets no seed gets the same answer each time."""
            chosen: Tuple[Any, Any] = choose(op_seed)
            return (1, next(seeds)) if chosen[0] is None else chosen

        compat.random_seed.get_seed = get_seed

    def _shrink_buffers(self) -> None:
        kind = compat.DATASET
        cache, shuffle, prefetch, mapped, skip = kind.cache, kind.shuffle, kind.prefetch, kind.map, kind.skip

        def counted_cache(own: Any, filename: Any = "", *args: Any, **kwargs: Any) -> Any:
            if not isinstance(filename, str) or filename:
                return own  # a file that was filled in a dry run must never be taken for the real data
            is_read_once = any(vars(stage).get(FROM_PYTHON) is False for stage in stages_of(own))
            return _marked(cache(own) if is_read_once else skip(own, 0), "cache", math.inf)

        def counted_shuffle(own: Any, buffer_size: Any, *args: Any, **kwargs: Any) -> Any:
            """One that is small, or whose elements have no fixed size, really fills and is measured."""
            size, each = _whole_number(buffer_size), element_bytes(own)
            if not each or size * each <= _LARGEST_SHUFFLED:
                return shuffle(own, buffer_size, *args, **kwargs)
            return _marked(shuffle(own, 1, *args, **kwargs), "shuffle", size)

        def counted_prefetch(own: Any, buffer_size: Any, *args: Any, **kwargs: Any) -> Any:
            return _marked(prefetch(own, 1, *args, **kwargs), "prefetch", _whole_number(buffer_size))

        def counted_map(own: Any, map_func: Any, num_parallel_calls: Any = None, *args: Any, **kwargs: Any) -> Any:
            size = _whole_number(num_parallel_calls)
            dataset = mapped(own, map_func, 1 if size else num_parallel_calls, *args, **kwargs)
            return _marked(dataset, "map", size) if size > 1 else dataset

        kind.cache, kind.shuffle = functools.wraps(cache)(counted_cache), functools.wraps(shuffle)(counted_shuffle)
        kind.prefetch, kind.map = functools.wraps(prefetch)(counted_prefetch), functools.wraps(mapped)(counted_map)
        kind.snapshot = lambda own, *args, **kwargs: own

    def _follow_generators(self) -> None:
        from_generator, machine = compat.DATASET.from_generator, self._machine

        @functools.wraps(from_generator)
        def from_hollow_generator(generator: Any, *args: Any, **kwargs: Any) -> Any:
            def hollow(*given: Any) -> Iterator[Any]:
                return map(functools.partial(compat.map_structure, _hollow), generator(*given))

            dataset = from_generator(
                hollow if callable(generator) and machine.has_weights else generator, *args, **kwargs
            )
            vars(dataset)[FROM_PYTHON] = inspect.isgeneratorfunction(generator)
            return dataset

        compat.DATASET.from_generator = staticmethod(from_hollow_generator)

    def _follow_iterators(self) -> None:
        data, hooks = sys.modules["tensorflow"].data, self._run.hooks
        prepare = getattr(compat.DATASET, compat.BEFORE_ITERATING, None)

        def without_tuning(own: Any) -> Any:
            hooks.attempt(_WHAT, self._count_buffers, own)
            options = data.Options()
            options.autotune.enabled = False
            prepared = prepare(own)  # type: ignore[misc]
            return prepared.with_options(options) if compat.context.executing_eagerly() else prepared

        if prepare and hasattr(data.Options(), "autotune"):
            setattr(compat.DATASET, compat.BEFORE_ITERATING, without_tuning)
        for owner, name, subject_of in compat.starts_of_iterators():
            hooks.wrap(owner, name, _WHAT, after=functools.partial(self._started, subject_of))

    def _started(self, subject_of: Any, *args: Any, **kwargs: Any) -> None:
        holder, dataset = subject_of(*args, **kwargs)
        setattr(holder, datasets.FINDINGS, datasets.findings_for(dataset))
        self._count_buffers(dataset)

    def _count_buffers(self, dataset: Any) -> None:
        """They fill once the job reads the data set, unless it only takes a look."""
        if self._machine.real.thread.is_inside or self._is_a_look(dataset):
            return
        for stage in stages_of(dataset):
            buffer = vars(stage).get(_BUFFER)
            if buffer is None or not buffer.room or (buffer.kind != "map" and _is_in_ram_already(stage)):
                continue
            vars(stage)[_BUFFER] = buffer._replace(room=0)  # it is counted once
            each, (length, is_whole) = self._element_bytes(stage), self._length(stage, buffer.room)
            items, is_whole = int(min(buffer.room, length)), is_whole and each is not None
            if is_whole or buffer.kind == "cache":
                is_eager = compat.context.executing_eagerly()
                owner = stage if is_eager else self._owners.setdefault((buffer, items, each), _Owner())
                self._run.buffers.hold(owner, buffer.kind, buffer.place, items, each or 0, is_whole)

    @staticmethod
    def _is_a_look(dataset: Any) -> bool:
        """As in `for images, labels in train.take(1)`."""
        while compat.is_adapter(dataset) or kind_of(dataset) == "Options":
            dataset = inputs_of(dataset)[0]
        return kind_of(dataset) == "Take" and 0 <= (datasets.number_in(dataset, "_count") or 0) <= _SAMPLES

    def _length(self, stage: Any, room: float) -> Tuple[float, bool]:
        """And whether that is all of it. Where no stage says, its elements are counted before anything maps them."""
        length = length_of(stage)
        if room < math.inf or (length is not None and length < math.inf):
            return room if length is None else length, True
        source = datasets.uncounted_stage(stage)
        reading, is_whole = Reading(), self._may_read(source)
        for element in self._elements(source) if is_whole else ():
            is_whole = reading.add(element, varies=True)
            if not is_whole:
                break
        length = length_of(stage, known={id(source): reading.count})
        return (length, is_whole) if length is not None and length < math.inf else (0, False)

    def _element_bytes(self, stage: Any) -> Optional[int]:
        size = element_bytes(stage)
        if size is None and self._may_read(stage):
            sizes = list(map(bytes_in, itertools.islice(self._elements(stage), _SAMPLES)))
            size = sum(sizes) // max(len(sizes), 1)
        return size

    def _may_read(self, stage: Any) -> bool:
        is_read_once = any(vars(earlier).get(FROM_PYTHON) is False for earlier in stages_of(stage))
        return self._run.settings["judges_ram"] and compat.context.executing_eagerly() and not is_read_once

    def _elements(self, stage: Any) -> Iterator[Any]:
        """As arrays, and unseen by the virtual device."""
        with self._machine.real.aside():
            for element in stage:
                yield [tensor.numpy() for tensor in compat.flatten(element, expand_composites=True)]
