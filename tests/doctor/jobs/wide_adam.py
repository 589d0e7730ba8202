import torch
from torch import nn

model = nn.Sequential(*[nn.Linear(8192, 8192) for _ in range(12)]).cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
for _ in range(4):
    loss = model(torch.randn(8, 8192, device="cuda")).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
