"""Hand-written PyTorch loops in many styles, with what each should be found to be."""

from typing import NamedTuple

PRELUDE = """\
import random
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
features, images = torch.randn(22, 6), torch.randn(22, 3, 7, 9)
labels, tokens = torch.randint(3, (22,)), torch.randint(11, (22, 5))
logged = []


def loader(*tensors):
    return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*tensors), batch_size=12)


class Ramp(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * min(self.calls / 10, 1)


def mlp(outputs=3):
    return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, outputs)).to(device)


"""
SGD = "optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)\n"


class Loop(NamedTuple):
    source: str
    coupling: str | None = ""  # a word of it; empty for independent rows, None for unknown
    splits: bool = True  # it gets a patch for micro-batches
    batch: int | None = 12
    draws: bool = False
    kind: str = "other"


def usual(model: str, loss: str, data: str = "features, labels", **facts) -> Loop:
    return Loop(
        f"""model = {model}
{SGD}for x, y in loader({data}):
    x, y = x.to(device), y.to(device)
    optimizer.zero_grad()
    output = model(x)
    loss = {loss}
    loss.backward()
    optimizer.step()
    logged.append(loss.item())
""",
        **facts,
    )


CONVOLUTION = "nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), {}, nn.ReLU(), nn.Conv2d(4, 1, 1)).to(device)"

LOOPS = {
    "mean": usual("mlp()", "F.cross_entropy(output, y)"),
    "sum": usual("mlp()", 'F.cross_entropy(output, y, reduction="sum")'),
    "sum_over_length": usual("mlp()", "(output - x[:, :3]).pow(2).sum() / len(x)"),
    "sum_over_a_constant": usual("mlp()", "(output - x[:, :3]).pow(2).sum() / 24", splits=False),
    "sum_over_the_data_set": usual("mlp()", "output.pow(2).sum() / len(range(24))", splits=False),
    "mean_times_a_name": usual("mlp()", "output.pow(2).mean() * (rows := len(x))", splits=False),
    "rows_over_length": usual("mlp()", "(output.pow(2) * (1 / len(x))).sum()", splits=False),
    "spectral_norm": usual(
        "nn.utils.parametrizations.spectral_norm(mlp()[0])", "output.abs().mean()", coupling="each pass updates"
    ),
    "label_smoothing": usual("mlp()", "F.cross_entropy(output, y, label_smoothing=0.1)"),
    "soft_labels": usual("mlp()", "F.cross_entropy(output, F.one_hot(y, 3).float())"),
    "broadcast_labels": usual("mlp(1)", "(output - y.float()).pow(2).mean()", coupling=None, splits=False),
    "mean_and_sum": usual("mlp()", "F.cross_entropy(output, y) + output.abs().sum()", splits=False),
    "penalty": usual("mlp()", "F.cross_entropy(output, y) + 0.01 * sum(p.pow(2).sum() for p in model.parameters())"),
    "picked_by_hand": usual("mlp()", "-output.log_softmax(1)[torch.arange(len(y), device=device), y].mean()"),
    "root_of_mean": usual("mlp()", "F.mse_loss(output, x[:, :3]).sqrt()", coupling="no sum or mean", splits=False),
    "pairs": usual(
        "mlp()",
        "F.cross_entropy(output @ model(-x).T, torch.arange(len(x), device=device))",
        coupling="pairs",
        splits=False,
    ),
    "centred": usual("mlp()", "(output - output.mean(0)).abs().mean()", coupling="statistic", splits=False),
    "centred_labels": usual(
        "mlp(1)", "(output[:, 0] * (y - y.float().mean())).mean()", coupling="statistic", splits=False
    ),
    "neighbours": usual("mlp()", "(output[1:] - output[:-1]).abs().mean()", coupling="other rows", splits=False),
    "class_weights": usual(
        "mlp()",
        "F.cross_entropy(output, y, weight=torch.tensor([1.0, 2.0, 5.0], device=device))",
        coupling="count",
        splits=False,
    ),
    "ignored_labels": usual("mlp()", "F.cross_entropy(output, y, ignore_index=0)", coupling="count", splits=False),
    "masked": usual("mlp(1)", "(output[:, 0] * (y > 0)).sum() / (y > 0).sum()", coupling="count", splits=False),
    "masked_in_python": usual(
        "mlp(1)", "(output[:, 0] * (y > 0)).sum() / (y > 0).sum().item()", coupling=None, splits=False
    ),
    "unknown_operation": usual("mlp()", "torch.fft.rfft(output).abs().mean()", coupling=None, splits=False),
    "drawn_in_python": usual("mlp()", "F.cross_entropy(output, y) * (1 + random.random())", draws=True),
    "counts_its_calls": usual("nn.Sequential(Ramp(), mlp())", "output.abs().mean()", coupling="each pass updates"),
    "dropout": usual("nn.Sequential(nn.Dropout(0.5), mlp())", "F.cross_entropy(output, y)", draws=True),
    "refused_by_autocast": usual("nn.Sequential(mlp(1), nn.Sigmoid())", "nn.BCELoss()(output[:, 0], (y > 0).float())"),
    "group_norm": usual(
        CONVOLUTION.format("nn.GroupNorm(2, 4)"), "output.square().mean()", "images, labels", kind="image"
    ),
    "instance_norm": usual(
        CONVOLUTION.format("nn.InstanceNorm2d(4)"), "output.square().mean()", "images, labels", kind="image"
    ),
    "batch_norm": usual(
        CONVOLUTION.format("nn.BatchNorm2d(4)"),
        "output.square().mean()",
        "images, labels",
        coupling="batch norm",
        kind="image",
    ),
    "dice": usual(
        CONVOLUTION.format("nn.Identity()"),
        "1 - 2 * (output.sigmoid() * (x[:, :1] > 0)).sum() / (output.sigmoid().sum() + (x[:, :1] > 0).sum())",
        "images, labels",
        coupling="no sum or mean",
        splits=False,
        kind="image",
    ),
    "one_image": Loop(
        f"""model = {CONVOLUTION.format("nn.Identity()")}
{SGD}for image in images[:3].to(device):
    optimizer.zero_grad()
    model(image).square().mean().backward()
    optimizer.step()
""",
        coupling=None,
        splits=False,
        batch=None,
        kind="image",
    ),
    "metrics_before_backward": Loop(
        f"""def train(model, optimizer):
\tcorrect = 0
\tfor x, y in loader(features, labels):
\t\tx, y = x.to(device), y.to(device)
\t\toutput = model(x)  # the scores
\t\tloss = F.cross_entropy(
\t\t\toutput, y
\t\t)

\t\t# for the log
\t\tcorrect += (output.argmax(1) == y).sum().item()
\t\tlogged.extend([correct, loss.item() * len(x)])
\t\toptimizer.zero_grad()
\t\tloss.backward()
\t\tnn.utils.clip_grad_norm_(model.parameters(), 0.1)
\t\toptimizer.step()
\t\tlogged.append(output.detach().cpu().numpy().sum())


model = mlp()
{SGD}train(model, optimizer)
"""
    ),
    "semicolons": Loop(
        f"""model = mlp()
{SGD}for x in features.to(device).split(12):
    y = x[:, :3]; loss = F.mse_loss(model(x), y); optimizer.zero_grad(); loss.backward(); optimizer.step()  # é
    logged.append(loss.item())
"""
    ),
    "own_accumulation": Loop(
        f"""model = mlp()
{SGD}for i, x in enumerate(torch.cat([features, features[:2]] * 2).to(device).split(12)):
    (F.mse_loss(model(x), x[:, :3]) / 2).backward()
    if (i + 1) % 2 == 0:
        optimizer.step(); optimizer.zero_grad()
"""
    ),
    "parts_of_a_loss": Loop(
        f"""model = mlp()
{SGD}for x, y in loader(features, labels):
    x, y = x.to(device), y.to(device)
    output = model(x)
    fit = F.cross_entropy(output, y)
    size = output.abs().mean()
    loss = fit
    loss = loss + 0.1 * size
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    logged.extend([fit.item(), size.item(), loss.item()])
with torch.no_grad():
    output = model(features.to(device))
    logged.append(output.sum().item())
"""
    ),
    "mapping_and_helper": Loop(
        f"""def loss_of(model, inputs, targets):
    return F.cross_entropy(model(inputs), targets)


model = mlp()
{SGD}for x, y in loader(features, labels):
    batch = {{"inputs": x.to(device), "targets": y.to(device)}}
    loss = loss_of(model, **batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    logged.append(loss.item())
"""
    ),
    "by_indices": Loop(
        f"""model, features, labels = mlp(), features.to(device), labels.to(device)
{SGD}for chosen in torch.randperm(22).split(12):
    optimizer.zero_grad()
    F.cross_entropy(model(features[chosen]), labels[chosen]).backward()
    optimizer.step()
"""
    ),
    "transformer": usual(
        "nn.Sequential(nn.Embedding(11, 8), nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), "
        "nn.Linear(8, 11)).to(device)",
        "F.cross_entropy(output[:, :-1].flatten(0, 1), x[:, 1:].flatten())",
        "tokens, labels",
        kind="sequence",
    ),
    "attention_across_rows": usual(
        "nn.Sequential(nn.Embedding(11, 8), nn.TransformerEncoderLayer(8, 2, 16, 0.0)).to(device)",
        "output.pow(2).mean()",
        "tokens, labels",
        coupling="other rows",
        splits=False,
        kind="sequence",
    ),
    "steps_first": Loop(
        f"""model = nn.LSTM(6, 4).to(device)
{SGD}for x in torch.randn(2, 20, 12, 6).to(device):
    optimizer.zero_grad()
    output, (last, _) = model(x)
    loss = output.square().mean() + last.mean()
    loss.backward()
    optimizer.step()
    logged.extend([loss.item(), output[3, 7, 1].item()])
""",
        kind="sequence",
    ),
    "carried_state": Loop(
        f"""model, state = nn.GRU(6, 4).to(device), torch.zeros(1, 12, 4, device=device)
{SGD}for x in torch.randn(2, 20, 12, 6).to(device):
    optimizer.zero_grad()
    output, state = model(x, state.detach())
    output.square().mean().backward()
    optimizer.step()
""",
        splits=False,
        kind="sequence",
    ),
    "graph": Loop(
        f"""class Graph(nn.Linear):
    def forward(self, nodes, edges):
        own = super().forward(nodes)
        return own.index_add(0, edges[1], own.index_select(0, edges[0]))


model, edges = Graph(6, 3).to(device), torch.randint(22, (2, 50)).to(device)
{SGD}for _ in range(2):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(features.to(device), edges), labels.to(device))
    loss.backward()
    optimizer.step()
""",
        coupling=None,
        splits=False,
        batch=None,
    ),
    "skips_a_bad_loss": Loop(
        f"""model = mlp()
{SGD}for x, y in loader(features, labels):
    loss = F.cross_entropy(model(x.to(device)), y.to(device))
    if not torch.isfinite(loss):
        continue
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
""",
        splits=False,
    ),
}
