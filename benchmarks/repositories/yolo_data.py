"""Makes photographs with boxes, and random weights, in a clone of either keras-yolo3."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

BOX = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
SIZE = "<size><width>500</width><height>375</height></size>"

sys.path.insert(0, ".")
random, lines = np.random.RandomState(0), []
for folder in ("images", "annots"):
    Path(folder).mkdir(exist_ok=True)
for number in range(50):
    Image.fromarray(random.randint(0, 255, (12, 16, 3), "uint8")).resize((500, 375)).save(f"images/{number}.jpg")
    boxes = [(*corner, *(corner + random.randint(30, 150, 2))) for corner in random.randint(0, 200, (3, 2))]
    lines.append(" ".join([f"images/{number}.jpg", *(",".join(map(str, (*box, 0))) for box in boxes)]))
    objects = "".join(f"<object><name>kangaroo</name>{BOX.format(*box)}</object>" for box in boxes)
    Path(f"annots/{number}.xml").write_text(
        f"<annotation><filename>{number}.jpg</filename>{SIZE}{objects}</annotation>"
    )

if Path("config.json").exists():
    from yolo import create_yolov3_model

    anchors = json.loads(Path("config.json").read_text())["model"]["anchors"]
    _, model = create_yolov3_model(1, anchors, 3, [448, 448], 8, 0, 0.5, [1, 1, 1], 5, 1, 1, 1)
    model.save_weights("backend.h5")
else:
    from keras.layers import Input
    from yolo3.model import yolo_body

    Path("train.txt").write_text("\n".join(lines) + "\n")
    yolo_body(Input((None, None, 3)), 3, 20).save_weights("model_data/yolo_weights.h5")
