"""Mixtures of experts. Which expert gets a token depends on weights, so a router is given the routing that needs most.

However tokens are routed, the experts' activations add up to the same. What differs is how many experts get gradients,
and how large the busiest one's temporaries are. So each expert gets one token, and the first few get all the rest.
What a loop over the experts makes for those few counts as a bound, and the low end of the range leaves it out.
"""

import functools
import re
import sys
from typing import Any

from ...dry.session import DryRun
from .compat import Tensor, torch
from .memory import Memory

_ROUTERS = re.compile(r"Mo[Ee]|MOE|Expert|Rout(?:er|ing)|Gat(?:e|ing)$")
_MOST_EXPERTS = 1024
_FEWEST_TOKENS = 16  # so small a length may be any tensor's


def attach(run: DryRun, memory: Memory) -> None:
    def routed(topk: Any) -> Any:
        @functools.wraps(topk)
        def choose(*args: Any, **kwargs: Any) -> Any:
            found, scores = topk(*args, **kwargs), args[0] if args else kwargs["input"]
            block = memory.block_of(found[1])
            if block is None or block.is_known or not _is_a_router(sys._getframe(1).f_locals.get("self")):
                return found
            if scores.dim() < 2 or found[1].shape[:-1] != scores.shape[:-1] or scores.shape[-1] > _MOST_EXPERTS:
                return found
            run.note("assumption", "Tokens were routed to every expert, and otherwise as unevenly as they can be.")
            routing = _most_uneven(found[1].shape, scores.shape[-1])
            busiest = int((routing == 0).sum())
            if _FEWEST_TOKENS < busiest < routing.shape[:-1].numel():
                memory.most_routed.add(busiest)
            return type(found)((found[0], routing.to(found[1].device)))

        return choose

    torch.topk, Tensor.topk = routed(torch.topk), routed(Tensor.topk)


def _is_a_router(owner: Any) -> bool:
    if not isinstance(owner, torch.nn.Module):
        return False
    return bool(_ROUTERS.search(type(owner).__name__)) or "experts" in dict(owner.named_children())


def _most_uneven(shape: Any, experts: int) -> Any:
    """The last axis has each token's experts."""
    first = torch.arange(shape[:-1].numel(), device="cpu") * shape[-1]
    routing = first.masked_fill(first >= experts, 0)[:, None] + torch.arange(shape[-1], device="cpu")
    return (routing % experts).view(shape)
