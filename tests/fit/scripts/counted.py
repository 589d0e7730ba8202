"""--iters counts batches, so accumulating more of them makes fewer updates."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=256)
parser.add_argument("--accumulate", type=int, default=1)
parser.add_argument("--iters", type=int, default=40)
args = parser.parse_args()
model = nn.Sequential(nn.Linear(64, 2048), nn.ReLU(), nn.Linear(2048, 32))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for index in range(args.iters):
    x = torch.randn(args.batch_size, 64)
    loss = nn.functional.mse_loss(model(x), x[:, :32]) / args.accumulate
    loss.backward()
    if (index + 1) % args.accumulate == 0:
        optimizer.step()
        optimizer.zero_grad()
