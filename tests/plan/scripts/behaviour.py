"""What scripts expect of an A100."""

import copy
import io
import pickle
import threading

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

MIB = 1 << 20


def kept_by(make):
    before = torch.cuda.memory_allocated()
    result = make()  # noqa: F841
    return (torch.cuda.memory_allocated() - before) // MIB


assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (8, 0)
assert "A100" in torch.cuda.get_device_name() and torch.device(0) == torch.device("cuda:0")
x = torch.ones(1024, 1024, device="cuda", requires_grad=True)
assert x.is_cuda and x.to("cuda") is x and not x.cpu().is_cuda and x.type() == "torch.cuda.FloatTensor"
assert not torch.zeros_like(x, device="cpu").is_cuda and x.new_zeros(1).is_cuda and x.new(3).is_cuda
assert torch.tensor([]).cuda().is_cuda and torch.cuda.FloatTensor([1]).is_cuda and torch.ones(1).type_as(x).is_cuda
assert torch.randn(2, device="cuda", generator=torch.Generator("cuda")).is_cuda
with torch.device("cuda"):
    assert nn.Linear(2, 2).weight.is_cuda and torch.tensor(1).is_cuda
with torch.device("meta"):
    empty = nn.Linear(2, 2)
assert empty.weight.is_meta and empty.to_empty(device="cuda").weight.is_cuda
assert nn.LazyLinear(2).cuda()(x).is_cuda

# Labels and masks keep their values, so the shapes that they decide are exact.
labels = torch.arange(1024).cuda() % 4
assert x[labels == 0].shape == (256, 1024) and labels.unique().tolist() == [0, 1, 2, 3]
assert F.one_hot(labels).is_cuda and torch.isfinite(x.sum()) and not x.isnan().any()
torch.distributions.Normal(x * 2, x.exp()).rsample()
assert "cuda:0" in repr(x)

# A GPU's own kernels.
assert kept_by(lambda: F.dropout(x, 0.5)) == 4 + 1
heads = torch.ones(4, 8, 4096, 64, dtype=torch.bfloat16, device="cuda", requires_grad=True)
assert kept_by(lambda: F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)) == 16
layer = nn.Linear(1024, 1024, bias=False).cuda()
layer(x)
with torch.autocast("cuda", torch.bfloat16):
    assert layer(x).dtype == torch.bfloat16 and layer(x).softmax(-1).dtype == torch.float32
    assert kept_by(lambda: layer(x)) == 2  # the weight's cast is cached
    assert layer.cpu()(torch.ones(1024)).dtype == torch.float32
layer.cuda()
blocks = nn.Sequential(*(nn.GELU() for _ in range(8)))
assert kept_by(lambda: blocks(x)) == 32 and kept_by(lambda: checkpoint(blocks, x, use_reentrant=False)) == 4
checkpoint(blocks, x, use_reentrant=True).sum().backward()
assert nn.LSTM(8, 16, bidirectional=True, batch_first=True).cuda()(torch.ones(2, 5, 8).cuda())[0].shape == (2, 5, 32)

scaler, optimizer = torch.cuda.amp.GradScaler(), torch.optim.AdamW(layer.parameters())
scaler.scale(torch.compile(layer)(x).sum()).backward()
scaler.step(optimizer)
scaler.update()
assert optimizer.state[layer.weight]["exp_avg"].is_cuda

tied = nn.Sequential(nn.Embedding(1024, 1024), nn.Linear(1024, 1024, bias=False))
tied[1].weight = tied[0].weight
assert kept_by(tied.cuda) == 4 and kept_by(lambda: copy.deepcopy(tied)) == 4

file = io.BytesIO()
torch.save({"epoch": torch.tensor(7), "weights": layer.weight}, file)
assert file.tell() < MIB and len(pickle.dumps(layer)) < MIB and pickle.loads(pickle.dumps(layer)).weight.is_cuda
assert kept_by(lambda: torch.load(io.BytesIO(file.getvalue()))) == 4
loaded = torch.load(io.BytesIO(file.getvalue()), map_location="cpu")
assert loaded["epoch"] == 7 and not loaded["weights"].is_cuda and loaded["weights"].shape == (1024, 1024)

made = []
thread = threading.Thread(target=lambda: made.append(torch.ones(1 << 34, device="cuda")))
thread.start()
thread.join()
assert torch.cuda.memory_allocated() > 1 << 36
