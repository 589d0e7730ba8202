import torch
from torch import nn

HEIGHT, WIDTH = 3072, 4096
layers = [nn.Conv2d(3, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.Conv2d(64, 64, 3, padding=1), nn.ReLU()]
model = nn.Sequential(*layers, nn.Conv2d(64, 2, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(4):
    image = torch.randn(1, 3, HEIGHT, WIDTH, device="cuda")
    optimizer.zero_grad()
    loss = model(image).square().mean()
    loss.backward()
    optimizer.step()
