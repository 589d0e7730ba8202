"""Ultralytics from a model yaml, on a data set that it writes itself. Run it with no network."""

import os
import pathlib

from PIL import Image
from ultralytics import YOLO

root = pathlib.Path("toy").resolve()
for split, count in (("train", 96), ("val", 32)):
    for kind in ("images", "labels"):
        os.makedirs(root / kind / split, exist_ok=True)
    for i in range(count):
        Image.new("RGB", (640, 480), (i, 90, 30)).save(root / "images" / split / f"{i}.jpg")
        (root / "labels" / split / f"{i}.txt").write_text("0 0.5 0.5 0.3 0.3\n1 0.2 0.3 0.1 0.2\n")
(root / "toy.yaml").write_text(f"path: {root}\ntrain: images/train\nval: images/val\nnames: [a, b]\n")
YOLO("yolo11n.yaml").train(data=str(root / "toy.yaml"), epochs=50, imgsz=320, batch=32, workers=0, plots=False)
