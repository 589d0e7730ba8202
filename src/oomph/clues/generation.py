"""Which tensors are a generation's cache, and what that generation was asked for."""

from typing import NamedTuple

from oomph.clues.case import Case
from oomph.clues.scaling import of_passes
from oomph.model.memory import HighPoint, Holding, Memory

CACHE = "kv-cache"  # the probe gives this as the operation that made a cache's tensors
_LAST_TOKENS = 4  # a generation peaks at one of these


class Generation(NamedTuple):
    sequences: int  # without their beams
    beams: int
    length: int  # with the prompt
    new_tokens: int
    token_bytes: int  # in all layers, for one token of one beam
    encoder_bytes: int  # of the part for an encoder's output, which does not grow
    layers: int
    can_offload: bool


def generation_of(case: Case) -> Generation | None:
    """The one with the largest cache."""
    all_values = (invocation.values for invocation in case.job.invocations_of("generate"))
    found = [Generation._make(values[name] for name in Generation._fields) for values in all_values]
    return max(found, key=lambda one: one.sequences * one.beams * one.length * one.token_bytes, default=None)


def cache_in(point: HighPoint) -> list[Holding]:
    return [holding for holding in point.of("activations") if holding.operation == CACHE]


def copies_in(point: HighPoint) -> list[Holding]:
    """Their shapes end as the cache's do, in tokens and a head's width: in either order, and to within a token."""
    ends = {holding.shape[-2:] for holding in cache_in(point) if len(holding.shape) > 2}
    ends |= {(tokens + more, width) for tokens, width in ends for more in (-1, 1)}
    return [
        holding
        for holding in point.of("activations")
        if holding.operation != CACHE and len(holding.shape) > 2 and {holding.shape[-2:], holding.shape[:-3:-1]} & ends
    ]


def with_fewer_sequences(memory: Memory, share: float) -> Memory:
    return of_passes(memory, lambda _: share, lambda point: bool(cache_in(point)))


def with_fewer_tokens(memory: Memory, length: int, shorter: int) -> Memory:
    """What is kept of an encoder's output, or of a sliding window, stays."""

    def size_of(holding: Holding, point: HighPoint) -> float:
        is_full_length = any(length - _LAST_TOKENS <= side <= length for side in holding.shape[-2:])
        return holding.bytes * shorter / length if holding in cached and is_full_length else holding.bytes

    cached = {holding for point in memory.high_points for holding in (*cache_in(point), *copies_in(point))}
    return memory.resized(size_of)
