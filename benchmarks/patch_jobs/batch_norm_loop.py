"""A hand-written loop over a network with batch norm, which is evaluated at the end."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(*(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Tanh()) for _ in range(3)))
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for _ in range(200):
    x = torch.randn(32, 8)
    loss = nn.functional.cross_entropy(model(x), x.argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("result", loss.item(), nn.functional.cross_entropy(model.eval()(x), x.argmax(1)).item())
