"""What fills the machine's RAM, where the buffers of an input pipeline are known."""

from oomph.clues.case import Case


def is_filled_by_buffers(case: Case) -> bool:
    """Whether the job would fit the RAM without them."""
    ranks = case.evidence.ram
    if not ranks or not ranks[0].large_buffers:
        return False
    return sum(rank.resident_bytes + rank.tensor_bytes for rank in ranks) <= (case.facts.capacity_bytes or 0)


def has_large_buffer(case: Case, *kinds: str) -> bool:
    return any(buffer.kind in kinds for rank in case.evidence.ram[:1] for buffer in rank.large_buffers)
