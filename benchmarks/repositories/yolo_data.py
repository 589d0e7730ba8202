"""Makes photographs with boxes, and random weights, in a clone of either keras-yolo3."""

import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from keras.layers import Input
from PIL import Image

BOX = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
SIZE = "<size><width>500</width><height>375</height></size>"


def photographs():
    """The boxes in each, by its number."""
    random, boxes = np.random.RandomState(0), {}
    Path("images").mkdir(exist_ok=True)
    for number in range(50):
        Image.fromarray(random.randint(0, 255, (12, 16, 3), "uint8")).resize((500, 375)).save(f"images/{number}.jpg")
        corners = random.randint(0, 200, (3, 2))
        boxes[number] = [(*corner, *(corner + random.randint(30, 150, 2))) for corner in corners]
    return boxes


def for_experiencor():
    Path("annots").mkdir(exist_ok=True)
    for number, boxes in photographs().items():
        objects = "".join(f"<object><name>kangaroo</name>{BOX.format(*box)}</object>" for box in boxes)
        annotation = f"<annotation><filename>{number}.jpg</filename>{SIZE}{objects}</annotation>"
        Path(f"annots/{number}.xml").write_text(annotation)
    anchors = json.loads(Path("config.json").read_text())["model"]["anchors"]
    _, model = import_module("yolo").create_yolov3_model(1, anchors, 3, [448, 448], 8, 0, 0.5, [1, 1, 1], 5, 1, 1, 1)
    model.save_weights("backend.h5")


def for_qqwweee():
    with open("train.txt", "w") as listing:
        for number, boxes in photographs().items():
            print(f"images/{number}.jpg", *(",".join(map(str, (*box, 0))) for box in boxes), file=listing)
    model = import_module("yolo3.model").yolo_body(Input((None, None, 3)), 3, 20)
    model.save_weights("model_data/yolo_weights.h5")


sys.path.insert(0, ".")
if Path("config.json").exists():
    for_experiencor()
else:
    for_qqwweee()
