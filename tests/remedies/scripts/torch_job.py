"""A job that knows nothing of oomph. Prints what it computes, and how many rows and calls its layers saw."""

import collections
import json
import random

import torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(0)
random.seed(0)
seen = collections.defaultdict(list)


class Block(nn.Sequential):
    def __init__(self, name):
        layers = nn.utils.spectral_norm(nn.Linear(6, 6)) if name == "stateful" else nn.Linear(6, 6)
        super().__init__(layers, nn.BatchNorm1d(6), nn.Dropout(0.3), nn.Tanh())
        self.name = name

    def forward(self, x):
        if not x.is_meta:
            seen[self.name].append(len(x))
        return super().forward(x) * (1 + random.random() if self.training else 1)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block("first"), Block("second")])
        self.stateful = Block("stateful")
        self.overwrites = nn.Sequential(nn.LeakyReLU(0.5, inplace=True), nn.Linear(6, 6))

    def forward(self, x, with_all=False):
        for block in self.blocks:
            x = block(x)
        x = self.stateful(x) if with_all else x * 1
        return {"out": self.overwrites(x) + x, "nothing": None}


class Sampler(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.randn_like(x)


class OverTime(nn.GRU):
    def forward(self, x):
        return super().forward(x)[0]


model, found = Net().double(), {}
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(3):
    loss = model(torch.randn(40, 6).double(), with_all=True)["out"].square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    found[f"loss {step}"] = [loss.item()]
found["state"] = torch.cat([each.flatten() for each in model.state_dict().values()]).tolist()
training_calls = {name: len(calls) for name, calls in seen.items()}
seen.clear()

model.eval()
rows = torch.randn(50, 6).double()
with torch.no_grad():
    found["evaluation"] = model(rows)["out"].flatten().tolist()
    found["random"] = Sampler(6, 6).double().eval()(rows).flatten().tolist()
    found["over time"] = OverTime(6, 2).double().eval()(rows).flatten().tolist()
saved = []
with torch.autograd.graph.saved_tensors_hooks(lambda t: (saved.append(t.numel()), t)[1], lambda t: t):
    score = model(rows.requires_grad_())["out"]
score.sum().backward()
found["saliency"] = rows.grad.flatten().tolist()
found["streams"] = [torch.rand(1).item(), random.random()]
print(json.dumps({"found": found, "calls": training_calls, "most rows": max(seen["first"]), "saved": sum(saved)}))
