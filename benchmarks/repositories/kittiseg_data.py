"""Makes photographs of 6000 x 4000 with their masks, and VGG-16's weights, in a clone of KittiSeg."""

import os
from pathlib import Path

import numpy as np
import vgg16
from PIL import Image, ImageDraw

ROOT = Path("DATA/data_road")
SIZE = (6000, 4000)
ROAD, BACKGROUND = (255, 0, 255), (255, 0, 0)

random = np.random.RandomState(0)
ROOT.mkdir(parents=True, exist_ok=True)
for part, count in (("train", 2), ("val", 1)):
    lines = []
    for number in range(count):
        photo, mask = f"{part}_{number}.jpg", f"{part}_{number}_road.png"
        Image.fromarray(random.randint(0, 255, (12, 16, 3), "uint8")).resize(SIZE).save(ROOT / photo)
        labels = Image.new("RGB", SIZE, BACKGROUND)
        ImageDraw.Draw(labels).polygon([(500, 4000), (random.randint(2000, 4000), 1500), (5500, 4000)], ROAD)
        labels.save(ROOT / mask)
        lines.append(f"{photo} {mask}\n")
    (ROOT / f"{part}3.txt").write_text("".join(lines))

vgg16.save("DATA/weights/vgg16.npy", {name: [kernel, biases] for name, kernel, biases in vgg16.layers()})
os.symlink("weights/vgg16.npy", "DATA/vgg16.npy")  # it looks for them in one place, and reads them from the other
