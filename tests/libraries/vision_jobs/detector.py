"""Mask R-CNN from torchvision, no download."""

import argparse

import torch
import torchvision

p = argparse.ArgumentParser()
p.add_argument("--batch-size", type=int, default=2)
p.add_argument("--objects", type=int, default=3)
p.add_argument("--epochs", type=int, default=2)
args = p.parse_args()


class Scenes(torch.utils.data.Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, i):
        n = args.objects
        corner = torch.rand(n, 2) * 300
        boxes = torch.cat([corner, corner + 40 + torch.rand(n, 2) * 120], 1)
        masks = torch.zeros(n, 480, 640, dtype=torch.uint8)
        for mask, (x0, y0, x1, y1) in zip(masks, boxes.long().tolist(), strict=False):
            mask[y0:y1, x0:x1] = 1
        return torch.rand(3, 480, 640), {"boxes": boxes, "labels": torch.ones(n, dtype=torch.int64), "masks": masks}


model = torchvision.models.detection.maskrcnn_resnet50_fpn(weights=None, weights_backbone=None, num_classes=2).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.005, momentum=0.9)
loader = torch.utils.data.DataLoader(Scenes(), args.batch_size, collate_fn=lambda b: tuple(zip(*b, strict=False)))
for _epoch in range(args.epochs):
    model.train()
    for images, targets in loader:
        losses = model([x.cuda() for x in images], [{k: v.cuda() for k, v in t.items()} for t in targets])
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()
