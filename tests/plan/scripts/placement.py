"""Which mixes of devices a real GPU allows, its statistics, and what its kernels hold while they run."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import rnn

MIB = 1 << 20


def fails(make, words="same device"):
    try:
        make()
    except (RuntimeError, TypeError) as error:
        return words in str(error)
    return False


torch.compile(fails)  # and never called, as with what a library compiles when it is imported
gpu, host = torch.ones(4, 4, device="cuda"), torch.ones(4, 4)
rows = torch.tensor([0, 2])
assert fails(lambda: gpu + host) and fails(lambda: host @ gpu) and fails(lambda: torch.cat([gpu, host]))
assert fails(lambda: gpu * torch.from_numpy(np.ones(4, "float32"))) and fails(lambda: gpu + gpu.to("cuda:1"))
assert fails(lambda: nn.Linear(4, 4)(gpu)) and fails(lambda: nn.Conv1d(4, 4, 1).cuda()(host))
assert fails(lambda: nn.Embedding(4, 4).cuda()(rows)) and fails(lambda: gpu.index_select(0, rows))
assert fails(lambda: F.cross_entropy(gpu[:2], rows)) and fails(lambda: gpu.masked_fill(host > 0, 0))
assert fails(lambda: host[rows.cuda()]) and fails(lambda: gpu.__setitem__(rows, host[:2]))
assert fails(lambda: torch.tensor(0.0).add_(gpu.sum())) and fails(gpu.numpy, "Tensor.cpu()")
assert fails(lambda: nn.LSTM(4, 4)(gpu)) and fails(lambda: nn.LSTM(4, 4).cuda()(gpu, (host[:1], host[:1])))

number = torch.tensor(2.0)
assert (gpu * number).is_cuda and (number + gpu.sum()).is_cuda and torch.where(gpu > 0, number, 0.0).is_cuda
assert gpu[rows].is_cuda and gpu[host > 0].is_cuda and gpu[[0, 1], np.array([1, 2])].is_cuda
assert not host[rows.cuda()[0]].is_cuda and not host.clone().copy_(gpu).is_cuda and gpu.clone().copy_(host).is_cuda
gpu[0], host[0], gpu[rows], gpu[host > 0], host[0, 0] = host[0], gpu[0], 1.0, number, gpu.sum() / 16
assert gpu.view_as(host).is_cuda and not host.expand_as(gpu).is_cuda and gpu.numpy(force=True).shape == (4, 4)
made_inside = (
    F.one_hot(rows.cuda()), rnn.pad_sequence([gpu, gpu[:2]]), torch.block_diag(gpu, gpu), gpu.repeat_interleave(2, 0),
    torch.where(gpu > 0, 1.0, 0.0), F.pad(gpu, (1, 1)), torch.cartesian_prod(gpu[0], gpu[0]), gpu.diag_embed(),
    torch.quantile(gpu, 0.5, 0), torch.combinations(gpu[0]), torch.cov(gpu), torch.vander(gpu[0]), gpu.new(3).zero_(),
    F.affine_grid(gpu[None, :2, :3], (1, 1, 4, 4), False), torch.stft(gpu.flatten(), 4, return_complex=True),
    F.dropout2d(gpu[None, None]), F.instance_norm(gpu[None]), torch.linalg.matrix_power(gpu, 0), torch.cdist(gpu, gpu),
    F.scaled_dot_product_attention(gpu, gpu, gpu, is_causal=True), torch.isin(gpu, 1.0), torch.bincount(rows.cuda()),
    torch.distributions.Categorical(logits=gpu).sample(), F.gumbel_softmax(gpu, hard=True), torch.gradient(gpu)[0],
    torch.tensor_split(gpu, rows[1:])[0], torch.searchsorted(gpu[0], 1.0), torch.normal(gpu, 1.0), gpu.new_tensor([1]),
    F.embedding_bag(rows.cuda()[None], gpu), torch.histc(gpu), F.interpolate(gpu[None], 8), torch.einsum("ii->i", gpu),
)  # fmt: skip
assert [index for index, tensor in enumerate(made_inside) if not tensor.is_cuda] == []
packed = rnn.pack_padded_sequence(gpu[:, :2, None], torch.tensor([2, 4]), enforce_sorted=False)
unpacked, lengths = rnn.pad_packed_sequence(nn.GRU(1, 2).cuda()(packed)[0])
assert unpacked.is_cuda and lengths.numpy().tolist() == [2, 4]
assert F.ctc_loss(gpu[:, None].log_softmax(2), rows[None] + 1, torch.tensor([4]), torch.tensor([2])).is_cuda

# Weights that stay on the host, and are moved for each use, get their gradients there.
table, scale, layer = nn.Parameter(torch.ones(64, 64)), nn.Parameter(torch.tensor(1.0)), nn.Linear(64, 64).cuda()
for optimizer in (torch.optim.Adam, torch.optim.SGD):
    optimizer = optimizer([table, scale, *layer.parameters()], lr=0.1, weight_decay=0.1)
    (layer(table.cuda()) * scale).cpu().mul(torch.ones(64)).sum().backward()
    assert not table.grad.is_cuda and layer.weight.grad.is_cuda
    nn.utils.clip_grad_norm_([table, *layer.parameters()], 1.0)
    optimizer.step()
with torch.no_grad():
    scale -= scale.grad
with torch.autograd.graph.save_on_cpu(pin_memory=True):
    loss = layer.bias.square().sum()
assert torch.autograd.grad(loss, layer.bias)[0].is_cuda
nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d()).cuda()(gpu).sum().backward()
early = torch.optim.Adagrad((late := nn.Linear(4, 4)).parameters())  # its state is made at once, on the host
late.cuda()(gpu).sum().backward()
assert fails(early.step)


def most_during(make):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert torch.cuda.max_memory_allocated() == before
    make()
    return round((torch.cuda.max_memory_allocated() - before) / MIB)


assert most_during(lambda: torch.ones(1 << 28, device="cuda")) == 1024
assert most_during(lambda: torch.ones(1 << 28, device="cuda:1")) == 0 and torch.cuda.max_memory_allocated(1) >= 1 << 30
free, total = torch.cuda.mem_get_info()
assert 400 * MIB < total - free - torch.cuda.memory_allocated() < 600 * MIB

scores = torch.ones(1024, 8192, device="cuda", requires_grad=True) * 2  # 32 MiB
chances, gradient = scores.softmax(1), torch.ones_like(scores)
assert most_during(lambda: torch.autograd.grad(chances, scores, gradient)) == 32 + 32
assert most_during(lambda: scores.t().log_softmax(1)) == 32 + 32
assert most_during(lambda: (scores > 0).sum()) == 8 + 64
assert most_during(lambda: F.binary_cross_entropy_with_logits(scores, gradient)) == 32 + 32
assert most_during(lambda: scores.sort(1)) == (32 + 64) + (64 + 96)
heads = torch.ones(4, 4096, 8, 64, dtype=torch.bfloat16, device="cuda").transpose(1, 2).requires_grad_()  # 16 MiB
mixed = F.scaled_dot_product_attention(heads, heads, heads)
like = torch.ones(4, 4096, 8, 64, dtype=torch.bfloat16, device="cuda").transpose(1, 2)
assert most_during(lambda: torch.autograd.grad(mixed, heads, like)) == 3 * 16 + 32
points = torch.ones(512, 64, device="cuda", requires_grad=True)
assert most_during(lambda: torch.cdist(points, points.detach(), 1).sum().backward()) > 512 * 512 * 64 * 4 // MIB
