"""A hand-written loop with Accelerate, on batches that are dictionaries."""

import torch
from accelerate import Accelerator
from torch import nn

torch.manual_seed(0)
accelerator = Accelerator()
model = nn.Sequential(*(nn.Sequential(nn.Linear(8, 8), nn.Tanh()) for _ in range(3)))
examples = [{"x": x, "y": x.argmax()} for x in torch.randn(110, 8)]
loader = torch.utils.data.DataLoader(examples, batch_size=32)
model, optimizer, loader = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 1e-2), loader)
for _ in range(50):
    for batch in loader:
        loss = nn.functional.cross_entropy(model(batch["x"]), batch["y"])
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
print("result", loss.item(), next(model.parameters()).abs().sum().item())
