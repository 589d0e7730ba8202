"""A job whose models must not be split, or computed twice. Prints what it computes."""

import json

import torch
from torch import nn

torch.manual_seed(0)
found, extra_losses = {}, []


class Scaled(nn.Linear):
    def forward(self, x):
        return super().forward(x / x.abs().max())


class Routed(nn.Linear):
    def forward(self, x):
        extra_losses.append(self.weight.sum() * x.mean())
        return super().forward(x).tanh()


class Decaying(nn.Linear):
    def forward(self, x):
        self.bias.data.mul_(0.5)
        return super().forward(x).tanh()


class Queued(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.register_buffer("queue", torch.zeros(70_000))
        self.gain = 1.0

    def forward(self, x):
        self.queue += 1
        return (super().forward(x) * self.gain).tanh()


model = nn.Sequential(nn.Linear(4, 4), Routed(4, 4), Decaying(4, 4), Queued())
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(3):
    model[3].gain = 1.0
    loss = model(torch.randn(8, 4)).square().mean() + sum(extra_losses)
    extra_losses.clear()
    model[3].gain = 5.0
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
found["state"] = [each.sum().item() for each in model.state_dict().values()]

rows = torch.randn(300, 4)
rows[200] *= 100
with torch.no_grad():
    found["scaled"] = Scaled(4, 4).eval()(rows).std().item()
    found["collected"] = [model[1].eval()(rows).sum().item(), [each.item() for each in extra_losses]]
print(json.dumps(found))
