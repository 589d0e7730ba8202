"""Fails unless exactly the models whose rows are independent are split, on whichever device there is."""

import json

import torch
from torch import nn

device, most_rows = "cuda" if torch.cuda.is_available() else "cpu", {}


class Model(nn.Module):
    def __init__(self, name, function, *layers):
        super().__init__()
        self.name, self.function, self.layers = name, function, nn.ModuleList([nn.Linear(8, 8), *layers])

    def forward(self, x):
        x = self.layers[0](x.to(device))
        if not x.is_meta:
            most_rows[self.name] = max(most_rows.get(self.name, 0), len(x))
        return self.function(x, *self.layers[1:])


models = [
    Model("attention", lambda x, layer: layer(x), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)),
    Model("recurrent", lambda x, layer: layer(x)[0], nn.LSTM(8, 8, batch_first=True)),
    Model("pictures", lambda x, conv, norm: norm(conv(x[:, None])), nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2)),
    Model("masked", lambda x: x * torch.ones(4, 8, dtype=torch.bool, device=x.device).tril()),
    Model("made there", lambda x: x + torch.ones(4, 8, device=device) * torch.tensor(2.0).to(device)),
    Model("whole: maximum", lambda x: x / x.abs().max()),
    Model("whole: branch", lambda x: x / 2 if x.max() > 100 else x),
]
with torch.no_grad():
    for model in iter(models):
        model.to(device).eval()(torch.randn(300, 4, 8, device=device))
assert most_rows == {model.name: 300 if "whole" in model.name else 256 for model in models}, most_rows
print(json.dumps(most_rows))
