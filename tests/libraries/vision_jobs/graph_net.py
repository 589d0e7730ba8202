"""A full-batch graph network in PyTorch Geometric: memory follows the edges, not a batch."""

import argparse

import torch
from torch_geometric.nn import GATConv, GCNConv

p = argparse.ArgumentParser()
p.add_argument("--nodes", type=int, default=200_000)
p.add_argument("--edges", type=int, default=10_000_000)
p.add_argument("--hidden", type=int, default=256)
p.add_argument("--layer", default="gcn")
args = p.parse_args()
x = torch.randn(args.nodes, 64).cuda()
y = torch.randint(10, (args.nodes,)).cuda()
edges = torch.randint(args.nodes, (2, args.edges)).cuda()
is_train = (torch.rand(args.nodes) < 0.5).cuda()
Layer = {"gcn": GCNConv, "gat": GATConv}[args.layer]
layers = torch.nn.ModuleList([Layer(64, args.hidden), Layer(args.hidden, 10)]).cuda()
optimizer = torch.optim.Adam(layers.parameters())
for _epoch in range(200):
    optimizer.zero_grad()
    out = layers[1](layers[0](x, edges).relu(), edges)
    torch.nn.functional.cross_entropy(out[is_train], y[is_train]).backward()
    optimizer.step()
