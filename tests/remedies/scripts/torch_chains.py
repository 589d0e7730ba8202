"""Random chains of operations on random dimensions. Prints the seeds of those that were split, and came out wrong."""

import json
import random
import sys

import torch
import torch.nn.functional as F
from torch_batching import NotPerRowError, backward_in_pieces, evaluate_in_batches

torch.set_num_threads(1)
torch.set_default_dtype(torch.float64)


def written(x, a, b):
    x = x.clone()
    x.select(a, 1).add_(x.select(b, 0))
    return x


def indexed(x, a, b):
    numbers = torch.arange(x.shape[a])
    return x[tuple(numbers if dim in (a, b) else slice(None) for dim in range(x.dim()))]


OPERATIONS = [
    written,
    indexed,
    lambda x, a, b: x.transpose(a, b),
    lambda x, a, b: x.flatten(min(a, b), max(a, b)),
    lambda x, a, b: x.unflatten(a, (2, -1)),
    lambda x, a, b: x.unflatten(a, (-1, 2)),
    lambda x, a, b: x.reshape(x.transpose(a, b).shape),
    lambda x, a, b: x.narrow(a, 1, 2),
    lambda x, a, b: x.chunk(2, a)[b % 2],
    lambda x, a, b: x.softmax(a),
    lambda x, a, b: x.cumsum(a),
    lambda x, a, b: x.flip(a),
    lambda x, a, b: x.sum(a),
    lambda x, a, b: x * x.mean(a, keepdim=True),
    lambda x, a, b: x / x.shape[a],
    lambda x, a, b: x + x.transpose(a, b),
    lambda x, a, b: x.gather(a, x.argsort(b) % 2),
    lambda x, a, b: x.index_select(a, torch.tensor([1, 0])),
    lambda x, a, b: torch.cat([x, x.sin()], a),
    lambda x, a, b: torch.stack([x, x.cos()], a),
    lambda x, a, b: x.repeat_interleave(2, a),
    lambda x, a, b: x.repeat([1 + (dim == a) for dim in range(x.dim())]),
    lambda x, a, b: x @ x.transpose(-1, -2),
    lambda x, a, b: x.tril(),
    lambda x, a, b: x.unfold(a, 2, 2),
    lambda x, a, b: F.layer_norm(x, x.shape[a:]),
    lambda x, a, b: F.avg_pool1d(x, 2),
    lambda x, a, b: F.pad(x, (1, 1), "reflect"),
    lambda x, a, b: F.instance_norm(x),
    lambda x, a, b: F.scaled_dot_product_attention(x, x, x),
]


def agrees(seed):
    """None where the chain is invalid, or refused."""
    draw = random.Random(seed)
    chain = [(draw.choice(OPERATIONS), draw.randrange(12), draw.randrange(12)) for _ in range(draw.randint(1, 5))]
    reduce = draw.choice([torch.mean, torch.sum, None])
    torch.manual_seed(seed)
    layer, rows = torch.nn.Linear(4, 4), torch.randn(12, 4, 4)  # a piece is 4 x 4 x 4, so no size gives its rows away

    def model(x):
        x = layer(x)
        for operation, a, b in chain:
            x = operation(x, a % x.dim(), b % x.dim())
        return reduce(x.square()) if reduce else x

    try:
        whole = model(rows)
        model(rows[:4])
    except (RuntimeError, IndexError, ValueError, ZeroDivisionError):
        return None
    try:
        if not reduce:
            return torch.allclose(evaluate_in_batches(model, rows, 4), whole)
        backward_in_pieces(layer, model, rows, 4)
        return torch.allclose(layer.weight.grad, torch.autograd.grad(whole, layer.weight)[0])
    except NotPerRowError:
        return None


found = {seed: agrees(seed) for seed in range(int(sys.argv[1]))}
print(json.dumps({"right": sum(filter(None, found.values())), "wrong": [s for s in found if found[s] is False]}))
