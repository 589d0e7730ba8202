"""How long recorded steps take on a card. docs/plan-time.md describes the model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oomph.catalog.speeds import Speed
from oomph.model.operations import Operations, Step
from oomph.simulate.work import Kernel, Work, work_of

Numbers = NDArray[np.float64]

_HOST, _STRETCHES = -1, 32
_PCIE_1 = 4e9  # bytes a second, which each generation doubles
_TILE = 128 * 128  # elements of a product that one multiprocessor takes


class Constants(NamedTuple):
    """benchmarks/plan_times.py fits these. None belongs to one network or one card. Shares are of the paper figure."""

    stream: float = 0.999  # share of the bandwidth
    strided: float = 0.639
    reduction: float = 0.505
    plain: float = 0.814  # share of the arithmetic, without tensor cores
    tensor: float = 1.0  # and with them
    convolution: float = 0.703  # of what a product gets
    attention: float = 0.334
    depthwise: float = 0.114  # of the arithmetic without tensor cores
    depthwise_float32: float = 0.00904  # for which cuDNN has no kernels of their own
    plain_per_joule: float = 737e9  # operations, times the process's nanometres
    tensor_per_joule: float = 4200e9  # in 16 bits
    idle_tiles: float = 0.306  # for each multiprocessor, as a product starts and ends
    kernel_seconds: float = 3.1e-6  # the least that one takes on the card
    launch_seconds: float = 13.9e-6  # of the host, for an operation
    tensor_seconds: float = 5.03e-6  # and for each of its tensors


class Modes(NamedTuple):
    """Whether float32 may be computed in TF32."""

    products: bool = False
    convolutions: bool = True


class Cost(NamedTuple):
    seconds: float
    by_kernel: Numbers  # the card's seconds, in the order of `Kernel`
    unchecked: float  # of those, in operations that no published time has tested


class Workload:
    """Steps, each taken so many times. It is gathered once, and then priced for any card."""

    def __init__(self, operations: Operations, steps: Sequence[tuple[Step, float]], modes: Modes) -> None:
        columns: dict[tuple[int, bool], int] = {}
        sequences = [
            [columns.setdefault(key, len(columns)) for key in _calls_in(operations, step)] for step, _ in steps
        ]
        works = [work_of(operations.calls[call], crosses) for call, crosses in columns]
        self._kernels = np.array([work.kernel for work in works], dtype=int)
        self._bytes, self._operations, self._results, self._tensors, self._is_unchecked = np.array(
            [(w.bytes, w.operations, w.results, w.tensors, not w.is_checked) for w in works], dtype=float
        ).T
        self._types = np.array([_type_of(work, modes) for work in works])
        # How often each call comes in each stretch of each step.
        self._counts = [_counts_of(sequence, len(works)) for sequence in sequences]
        self._times = [times for _, times in steps]

    def on(self, speed: Speed, has_bfloat16: bool, constants: Constants) -> Cost:
        on_card = self._seconds_on_card(speed, has_bfloat16, constants)
        on_host = constants.launch_seconds + constants.tensor_seconds * self._tensors
        seconds, uses = 0.0, np.zeros(len(on_card))
        for counts, times in zip(self._counts, self._times, strict=True):
            seconds += times * _with_launches(counts @ on_card, counts @ on_host)
            uses += times * counts.sum(axis=0)
        by_kernel = np.bincount(self._kernels, uses * on_card, len(Kernel)).astype(float)
        return Cost(seconds, by_kernel, float(uses * on_card @ self._is_unchecked))

    def roofline(self, speed: Speed, has_bfloat16: bool) -> float:
        """Each operation at the paper figure that bounds it, for comparison."""
        rates = self._rates(speed, has_bfloat16, speed.float32, speed.tf32, speed.float16)
        each = np.maximum(self._operations / (rates * 1e12), self._bytes / (speed.bandwidth * 1e9))
        return sum(float(times * c.sum(axis=0) @ each) for c, times in zip(self._counts, self._times, strict=True))

    def _rates(self, speed: Speed, has_bfloat16: bool, plain: float, tf32: float, half: float) -> Numbers:
        """A type that the card has no tensor cores for is computed as float32."""
        rates = {"tf32": tf32 if speed.tf32 else plain, "float16": half if speed.float16 else plain}
        rates["bfloat16"] = rates["float16"] if has_bfloat16 else plain
        return np.select([self._types == name for name in rates], list(rates.values()), plain)

    def _seconds_on_card(self, speed: Speed, has_bfloat16: bool, constants: Constants) -> Numbers:
        kernels, budget = self._kernels, speed.watts / speed.nanometres
        # A card lowers its clock to stay within its watts.
        plain = min(speed.float32 * 1e12 * constants.plain, budget * constants.plain_per_joule)
        tf32 = min(speed.tf32 * 1e12 * constants.tensor, budget * constants.tensor_per_joule / 2)
        half = min(speed.float16 * 1e12 * constants.tensor, budget * constants.tensor_per_joule)
        shares = np.ones(len(Kernel))
        shares[[Kernel.CONVOLUTION, Kernel.ATTENTION]] = constants.convolution, constants.attention
        rates = self._rates(speed, has_bfloat16, plain, tf32, half) * shares[kernels]
        depthwise = np.where(self._types == "float32", constants.depthwise_float32, constants.depthwise)
        rates = np.where(kernels == Kernel.DEPTHWISE, plain * depthwise, rates)
        tiles = self._results / _TILE + 1
        computing = self._operations / rates * (1 + constants.idle_tiles * speed.multiprocessors / tiles)

        bandwidths = np.full(len(Kernel), constants.stream)
        bandwidths[[Kernel.STRIDED, Kernel.REDUCTION]] = constants.strided, constants.reduction
        bandwidths *= speed.bandwidth * 1e9
        bandwidths[Kernel.COPY] = bus_rate(speed) * constants.stream
        moving = self._bytes / bandwidths[kernels]
        seconds: Numbers = np.hypot(computing, moving) + constants.kernel_seconds * (kernels != Kernel.NONE)
        return seconds


def bus_rate(speed: Speed) -> float:
    return float(_PCIE_1 * 2 ** (speed.pcie - 1))


def _with_launches(on_card: Numbers, on_host: Numbers) -> float:
    """The host runs ahead of the card, which can start no stretch before the host has reached it."""
    launched = np.cumsum(on_host)
    left = np.cumsum(on_card[::-1])[::-1]
    return float(max(launched[-1], np.max(launched - on_host + left)))


def _calls_in(operations: Operations, step: Step) -> list[tuple[int, bool]]:
    """Each with whether it copies between the card and the host."""
    calls = []
    for operation in step.operations:
        crosses = False
        if operations.calls[operation.call].kind in ("_to_copy", "copy_"):
            source = operation.sources[-1]
            if source.producer is None:
                origin = step.given[source.position].device
            else:
                origin = operations.contexts[step.operations[source.producer].context].device
            crosses = (origin == _HOST) != (operations.contexts[operation.context].device == _HOST)
        calls.append((operation.call, crosses))
    return calls


def _counts_of(sequence: list[int], calls: int) -> Numbers:
    places = np.arange(len(sequence)) * _STRETCHES // len(sequence) * calls + np.array(sequence)
    return np.bincount(places, minlength=_STRETCHES * calls).reshape(_STRETCHES, calls).astype(float)


def _type_of(work: Work, modes: Modes) -> str:
    may_round = {Kernel.PRODUCT: modes.products, Kernel.CONVOLUTION: modes.convolutions}.get(work.kernel, False)
    if work.dtype == "float32" and may_round:
        return "tf32"
    return "float16" if work.dtype.startswith(("int8", "float8")) else work.dtype
