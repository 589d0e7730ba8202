"""Makes noisy and clean images, and the first layers of VGG-16 as a frozen graph, in a clone of ImageDenoisingGAN."""

from itertools import islice
from pathlib import Path

import numpy as np
import tensorflow as tf
import vgg16
from PIL import Image

random = np.random.RandomState(0)


def save(path, width, height):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(random.randint(0, 255, (height, width, 3), "uint8")).save(path)


for number in range(20):
    save(f"dataset/training/{number}.png", 512, 256)  # the noisy and the clean, side by side
for number in range(8):
    save(f"dataset/validation/{number}.png", 256, 144)
save("dataset/metrics/gt.png", 256, 144)

features = tf.placeholder(tf.float32, [None, None, None, 3], name="images")
for name, kernel, _ in islice(vgg16.layers(), 4):  # its loss reads conv2_2
    with tf.name_scope(name):
        features = tf.nn.relu(tf.nn.conv2d(features, kernel, [1, 1, 1, 1], "SAME"), name=name)
    if name == "conv1_2":
        features = tf.nn.max_pool(features, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
Path("vgg16.tfmodel").write_bytes(tf.get_default_graph().as_graph_def().SerializeToString())
Path("synset.txt").write_text("anything\n")
