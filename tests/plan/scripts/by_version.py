"""The kernels that each version of PyTorch takes on an A100, told by the memory that they hold."""

import re
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

MIB = 1 << 20
VERSION = tuple(map(int, torch.__version__.split(".")[:2]))


def most_during(make):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    make()
    return round((torch.cuda.max_memory_allocated() - before) / MIB)


def heads(count, dtype=torch.float16, width=64):
    return torch.ones(1, count, 4096, width, dtype=dtype, device="cuda", requires_grad=True)


def is_fused(query, key, **options):
    """The scores alone would take 256 MiB."""
    return most_during(lambda: F.scaled_dot_product_attention(query, key, key, **options).sum().backward()) < 200


@contextmanager
def only_cudnn():
    from torch.nn.attention import SDPBackend, sdpa_kernel

    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        yield


def has_no_kernel(*operands):
    try:
        is_fused(*operands)
    except RuntimeError as error:
        return "No available kernel" in str(error)
    return False


mask = torch.ones(4096, 4096, dtype=torch.bool, device="cuda")
assert is_fused(heads(8), heads(8)) and is_fused(heads(8), heads(8), attn_mask=mask)
assert is_fused(heads(8, torch.float32), heads(8, torch.float32))
assert not is_fused(heads(8, torch.float64), heads(8, torch.float64))
assert is_fused(heads(8, width=60), heads(8, width=60)) == (VERSION >= (2, 2))
assert is_fused(heads(8), heads(1)) == (VERSION >= (2, 14))
if VERSION >= (2, 5):
    assert is_fused(heads(8), heads(2), enable_gqa=True)
    assert is_fused(heads(8), heads(2), enable_gqa=True, attn_mask=mask) == (VERSION >= (2, 14))
    with only_cudnn():
        assert is_fused(heads(8), heads(8), attn_mask=mask)
        assert has_no_kernel(heads(8, torch.float32), heads(8, torch.float32))

# A sum over many rows has a buffer that fills the card's threads, and one along them has none.
rows = torch.ones(32768, 1024, device="cuda")
assert most_during(lambda: rows.sum(0)) == 108 and most_during(lambda: rows.sum(1)) == 0

# FSDP frees a gathered weight by resizing its storage, and asks for its size before it gathers again.
before = torch.cuda.memory_allocated()
rows._typed_storage()._resize_(0)
assert rows._typed_storage()._size() == 0 and before - torch.cuda.memory_allocated() == 128 * MIB

# Autocast agrees with the lists in this version's own header, where it has one.
for root in (Path(torch.__file__).parent, Path(torch.__file__).parents[4]):
    header = root / "include" / "ATen" / "autocast_mode.h"
    if VERSION >= (2, 4) and header.exists():
        from _oomph_probe.torch.virtual import autocast

        ours = {"LOWER_PRECISION_FP": autocast.LOWERED, "FP32_SET_OPT_DTYPE": autocast.WITH_WIDER_RESULT}
        ours["PROMOTE"] = autocast.PROMOTED
        for macro in (*ours, "FP32"):
            body = re.search(rf"#define AT_FORALL_{macro}\(_\)((?:.*\\\n)*.*)", header.read_text())[1]
            for name in re.findall(r"_\((\w+)", body):
                assert next((found for found in ours if name in ours[found]), "FP32") == macro, name

# An operation that a library defines later is planned by its shape function.
library = torch.library.Library("late", "DEF")
library.define("twice(Tensor x) -> Tensor")
for key in ("CPU", "Meta"):
    library.impl("twice", lambda x: torch.cat([x, x]), key)
wide = torch.ones(1 << 28, device="cuda")
assert most_during(lambda: torch.ops.late.twice(wide)) == 2048

# An encoder in evaluation keeps off the fast path, whose nested tensors are not modelled.
encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, batch_first=True), 1).cuda().eval()
with torch.no_grad():
    encoder(torch.ones(2, 8, 64, device="cuda"), src_key_padding_mask=mask[:2, :8].triu(4))

# Lists of large tensors are updated without being computed.
layer = nn.Linear(8192, 16384).cuda()
for options in ({"foreach": True}, {"fused": True}):
    layer(torch.ones(8192, device="cuda")).sum().backward()
    nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
    torch.optim.AdamW(layer.parameters(), **options).step()
