"""A MONAI 3D U-Net: trains on patches, validates with a sliding window on a whole scan."""

import argparse

import torch
from monai.data import DataLoader, Dataset, decollate_batch
from monai.inferers import sliding_window_inference
from monai.losses import DiceCELoss
from monai.metrics import DiceMetric
from monai.networks.nets import UNet
from monai.transforms import AsDiscrete, Compose, RandSpatialCropd, ToTensord

p = argparse.ArgumentParser()
p.add_argument("--batch-size", type=int, default=2)
p.add_argument("--roi", type=int, default=96)
p.add_argument("--classes", type=int, default=14)
p.add_argument("--scan", type=int, nargs=3, default=[512, 512, 300])
args = p.parse_args()
roi = (args.roi,) * 3


def case(shape):
    return {"image": torch.zeros(1, *shape), "label": torch.zeros(1, *shape, dtype=torch.uint8)}


crop = Compose([ToTensord(["image", "label"]), RandSpatialCropd(["image", "label"], roi, random_size=False)])
train = DataLoader(Dataset([case((128, 128, 128))] * 16, crop), batch_size=args.batch_size)
val = DataLoader(Dataset([case(args.scan)] * 2, ToTensord(["image", "label"])), batch_size=1)
model = UNet(3, 1, args.classes, (16, 32, 64, 128, 256), (2, 2, 2, 2), num_res_units=2).cuda()
loss_of, dice = DiceCELoss(to_onehot_y=True, softmax=True), DiceMetric()
to_prediction, to_label = AsDiscrete(argmax=True, to_onehot=args.classes), AsDiscrete(to_onehot=args.classes)
optimizer = torch.optim.Adam(model.parameters())
for epoch in range(100):
    model.train()
    for batch in train:
        optimizer.zero_grad()
        loss_of(model(batch["image"].cuda()), batch["label"].cuda()).backward()
        optimizer.step()
    if (epoch + 1) % 5 == 0:
        model.eval()
        with torch.no_grad():
            for batch in val:
                scores = sliding_window_inference(batch["image"].cuda(), roi, 4, model)
                dice(
                    [to_prediction(s) for s in decollate_batch(scores)],
                    [to_label(y) for y in decollate_batch(batch["label"].cuda())],
                )
        print(dice.aggregate().item())
        dice.reset()
