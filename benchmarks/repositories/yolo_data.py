"""Makes photographs with boxes, and random weights, in a clone of qqwweee's keras-yolo3."""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from keras.layers import Input
from PIL import Image

random, lines = np.random.RandomState(0), []
Path("images").mkdir(exist_ok=True)
for number in range(50):
    Image.fromarray(random.randint(0, 255, (12, 16, 3), "uint8")).resize((500, 375)).save(f"images/{number}.jpg")
    boxes = [(*corner, *(corner + random.randint(30, 150, 2))) for corner in random.randint(0, 200, (3, 2))]
    lines.append(" ".join([f"images/{number}.jpg", *(",".join(map(str, (*box, 0))) for box in boxes)]))
Path("train.txt").write_text("\n".join(lines) + "\n")

sys.path.insert(0, ".")
model = import_module("yolo3.model").yolo_body(Input((None, None, 3)), 3, 20)
model.save_weights("model_data/yolo_weights.h5")
