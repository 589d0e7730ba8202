"""Losses and models in pieces, beside the whole batch. Prints each one's difference, or its refusal, as JSON."""

import json
from collections import deque

import torch
import torch.nn.functional as F
from torch import nn
from torch_batching import NotPerRowError, backward_in_pieces, evaluate_in_batches

torch.set_num_threads(1)
torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
net, classes = nn.Linear(8, 8), torch.linspace(0.05, 5, 8)
x, y = torch.randn(22, 8), torch.randint(8, (22,))
y[[0, 1, 5, *range(8, 16)]] = -100


def each(x, y):
    return F.cross_entropy(net(x), y, reduction="none")


def dice(x, y):
    scores = net(x).sigmoid()
    return (scores * (x > 0)).sum() / scores.sum()


def running(x, y):
    total = 0
    for column in net(x).unbind(1):
        total += column.square().mean()
    return total


LOSSES = {
    "mean": lambda x, y: F.mse_loss(net(x), x),
    "sum": lambda x, y: F.mse_loss(net(x), x, reduction="sum"),
    "masked": lambda x, y: F.cross_entropy(net(x), y),
    "weighted": lambda x, y: F.cross_entropy(net(x), y, weight=classes),
    "smoothed": lambda x, y: F.cross_entropy(net(x), y, label_smoothing=0.1),
    "own mask": lambda x, y: each(x, y).sum() / (y >= 0).sum(),
    "clamped": lambda x, y: net(x).square().sum() / (y >= 0).double().sum().clamp(min=1),
    "by length": lambda x, y: each(x, y).sum() / len(x),
    "penalty": lambda x, y: F.l1_loss(net(x), x) + 0.1 * net.weight.square().sum(),
    "picked": lambda x, y: -net(x).log_softmax(1)[torch.arange(len(x)), y.clamp(min=0)].mean(),
    "one hot": lambda x, y: F.binary_cross_entropy_with_logits(net(x), F.one_hot(y.clamp(min=0), 8).double()),
    "branch": lambda x, y: net(x).square().mean() * (2 if (y >= 0).all() else 3),
    "selected": lambda x, y: F.cross_entropy(net(x)[y > 2], y[y > 2], weight=classes),
    "selected values": lambda x, y: (net(x) - x)[x > 0].square().mean(),
    "selected sum": lambda x, y: each(x, y)[y > 2].sum() / (y > 2).sum(),
    "refused: selection's length": lambda x, y: each(x, y)[y > 2].sum() / len(y[y > 2]),
    "refused: selected by score": lambda x, y: net(x)[net(x) > 0].mean(),
    "selected like": lambda x, y: F.mse_loss(chosen := net(x)[y > 2], torch.ones_like(chosen)),
    "running": running,
    "refused: pairs": lambda x, y: F.cross_entropy(net(x) @ net(x).T, torch.arange(len(x))),
    "refused: dice": dice,
    "refused: root": lambda x, y: F.mse_loss(net(x), x).sqrt(),
    "refused: worst": lambda x, y: each(x, y).max(),
    "refused: hardest": lambda x, y: each(x, y).topk(2)[0].mean(),
    "refused: centred": lambda x, y: (net(x) - net(x).mean(0)).square().mean(),
    "refused: two counts": lambda x, y: F.cross_entropy(net(x), y) + F.mse_loss(net(x), x),
    "refused: sum and penalty": lambda x, y: each(x, y).sum() + net.weight.square().sum(),
    "refused: neighbours": lambda x, y: F.mse_loss(net(x), x.roll(1, 0)),
    "refused: count in Python": lambda x, y: each(x, y).sum() / max((y >= 0).sum().item(), 1),
    "refused: count in NumPy": lambda x, y: each(x, y).sum() / max((y.numpy() >= 0).sum(), 1),
    "refused: count as a tensor": lambda x, y: each(x, y).sum() / torch.tensor(len(x)) ** 2,
    "refused: one over zero": lambda x, y: net(x).square().sum() / (y >= 0).sum(),
}


def difference_in_gradients(loss_of):
    loss = loss_of(x, y)
    expected = [loss, *(1 + gradient for gradient in torch.autograd.grad(loss, [net.weight, net.bias]))]
    net.weight.grad, net.bias.grad = torch.ones(8, 8), torch.ones(8)
    try:
        found = [backward_in_pieces(net, loss_of, (x, y), 8), net.weight.grad, net.bias.grad]
    except NotPerRowError as error:
        assert (net.weight.grad == 1).all() and (net.bias.grad == 1).all()
        return str(error)
    return max((a - b).abs().max().item() for a, b in zip(expected, found, strict=True))


class Doing(nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(self.layer, x) if self.layer else self.function(x)


def overwriting(x):
    x = x.clone()
    x[0] = 0
    return x


def filling(x):
    out = torch.zeros(len(x), 2, 8)
    out[:, 0] = x[:, 1]
    out[:, 1] += x[:, 2]
    return out


def pictures(*layers):
    return nn.Sequential(nn.Unflatten(2, (2, 4)), nn.Conv2d(4, 4, 3, padding=1), *layers, nn.Flatten())


MODELS = {
    "convolutions": pictures(nn.BatchNorm2d(4), nn.ReLU(True), nn.Upsample(scale_factor=2), nn.MaxPool2d(2)),
    "norms": pictures(nn.GroupNorm(2, 4), nn.InstanceNorm2d(4, affine=True), nn.AdaptiveAvgPool2d(1)),
    "transformer": nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
    "recurrent": Doing(lambda layer, x: layer(x)[0][:, -1], nn.LSTM(8, 3, 2, batch_first=True, bidirectional=True)),
    "token": Doing(lambda layer, x: torch.cat([layer.bias.expand(len(x), 1, 8), layer(x)], 1), net),
    "own maximum": Doing(lambda x: x / x.abs().amax((1, 2), keepdim=True)),
    "filling": Doing(filling),
    "refused: maximum": Doing(lambda x: x / x.abs().max()),
    "refused: rare clipping": Doing(lambda x: x / x.abs().max().clamp(min=100)),
    "refused: rare branch": Doing(lambda x: x / 255 if x.max() > 100 else x),
    "refused: only when large": Doing(lambda x: x - x.mean(0) if len(x) > 20 else x),
    "refused: by count": Doing(lambda x: x / len(x)),
    "refused: by place": Doing(lambda x: x + torch.arange(len(x))[:, None, None]),
    "refused: by table": Doing(lambda x: x + torch.arange(99.0)[: len(x), None, None]),
    "refused: first row": Doing(lambda x: x - x[:1]),
    "refused: overwriting": Doing(overwriting),
    "refused: softmax": Doing(lambda x: x.softmax(0)),
    "refused: shifted": Doing(lambda x: F.pad(x, (0, 0, 0, 0, 1, -1))),
    "refused: scrambled": Doing(lambda x: x.transpose(0, 1).reshape(len(x), -1)),
    "refused: time first": nn.TransformerEncoderLayer(8, 2, 16),
    "refused: unknown": Doing(lambda x: torch.fft.fft(x, dim=0).real),
    "refused: collecting": Doing(lambda x, kept=deque(): kept.append(x * 2) or x),
    "refused: NumPy": Doing(lambda x: x / x.numpy().max()),
}


def difference_in_outputs(model):
    rows = torch.randn(22, 4, 8)
    try:
        with torch.inference_mode():
            return (evaluate_in_batches(model.eval(), rows, 8) - model(rows)).abs().max().item()
    except NotPerRowError as error:
        return str(error)


found = {f"{name} (loss)": difference_in_gradients(loss_of) for name, loss_of in LOSSES.items()}
found.update({f"{name} (model)": difference_in_outputs(model) for name, model in MODELS.items()})
normed, logged = nn.Sequential(nn.Linear(8, 2), nn.BatchNorm1d(2)), []


def logging(x):
    logged.append(("loss", normed(x).square().mean()))
    return logged[-1][1]


backward_in_pieces(normed, logging, x, 8, allow_batch_norm=True)
assert [loss.is_meta for _, loss in logged] == [False] * 3 and normed[1].num_batches_tracked == 3
print(json.dumps(found))
