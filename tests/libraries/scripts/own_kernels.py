"""Triton and bitsandbytes, each checked against the card's own figures."""

import bitsandbytes as bnb
import torch
import triton
import triton.language as tl

MIB = 1 << 20


def measured(work):
    """What it returns, the most that it took, and what it has left behind."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = work()
    return result, torch.cuda.max_memory_allocated() - before, torch.cuda.memory_allocated() - before


@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 64)], key=[])
@triton.jit
def scatter(places, source, target, BLOCK: tl.constexpr):
    place = tl.load(places + tl.arange(0, BLOCK))
    pointers = target + place
    tl.store(pointers, tl.load(source))


def launches():
    places, source, target = (torch.arange(64, device="cuda") for _ in range(3))
    assert measured(lambda: scatter[(1,)](places, source, target))[1:] == (256 * MIB, 0)  # it is tuned once
    assert measured(lambda: scatter[(1,)](places, source, target))[1] == 0
    assert places.oomph_is_true() and source.oomph_is_true() and not target.oomph_is_true()


def quantised_layers():
    weights = 4096 * 4096
    rows = torch.ones(2048, 4096, dtype=torch.float16, device="cuda", requires_grad=True)
    rows @ rows.T  # for cuBLAS's workspace
    four = bnb.nn.Linear4bit(4096, 4096, bias=False, compute_dtype=torch.float16, compress_statistics=False)
    assert abs(measured(four.cuda)[2] - (weights // 2 + weights // 64 * 4)) < 4096
    result, peak, kept = measured(lambda: four(rows))
    assert (kept, peak) == (16 * MIB, 16 * MIB + 2 * weights)  # it multiplies by a whole copy in 16 bits
    result.sum().backward()
    eight = bnb.nn.Linear8bitLt(4096, 4096, bias=False, has_fp16_weights=False, threshold=6.0)
    assert abs(measured(eight.cuda)[2] - weights) < MIB
    result, peak, _ = measured(lambda: eight(rows))
    assert peak >= 2048 * 4096 * (1 + 4 + 2)  # the rows in 8 bits, their products in 32, and the result
    result.sum().backward()


def optimizers():
    for kind, bytes_each in ((bnb.optim.AdamW8bit, 2), (bnb.optim.PagedAdamW8bit, 0), (bnb.optim.PagedAdamW32bit, 0)):
        weight = torch.nn.Parameter(torch.ones(64 * MIB, device="cuda"))
        weight.grad = torch.ones_like(weight)
        optimizer = kind([weight])
        assert measured(optimizer.step)[2] // weight.numel() == bytes_each


launches()
quantised_layers()
optimizers()
