"""Makes a small data set in the layout of PASCAL VOC 2007, and VGG-16's weights, in a clone of TFFRCNN."""

from pathlib import Path

import numpy as np
import vgg16
from PIL import Image

ROOT = Path("data/VOCdevkit2007/VOC2007")
SIZES = ((500, 375), (375, 500), (500, 333), (500, 300))  # the last scales to the most that it takes, 1000 x 600
BOX = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"

random = np.random.RandomState(0)
for folder in ("JPEGImages", "Annotations", "ImageSets/Main"):
    (ROOT / folder).mkdir(parents=True, exist_ok=True)
names = [f"{number:06d}" for number in range(16)]
for number, name in enumerate(names):
    blotches = Image.fromarray(random.randint(0, 255, (12, 16, 3), "uint8"))
    blotches.resize(SIZES[number % len(SIZES)]).save(ROOT / f"JPEGImages/{name}.jpg")
    corners = random.randint(1, 120, (3, 2))
    boxes = [BOX.format(*corner, *(corner + random.randint(60, 170, 2))) for corner in corners]
    objects = [f"<object><name>dog</name><difficult>0</difficult><bndbox>{box}</bndbox></object>" for box in boxes]
    (ROOT / f"Annotations/{name}.xml").write_text(f"<annotation>{''.join(objects)}</annotation>")
(ROOT / "ImageSets/Main/trainval.txt").write_text("\n".join(names) + "\n")

weights = {name: {"weights": kernel, "biases": biases} for name, kernel, biases in vgg16.layers()}
vgg16.save("data/pretrain_model/VGG_imagenet.npy", weights)
