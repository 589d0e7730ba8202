"""Executes examples in this interpreter: python examples_in_a_child.py FRAMEWORK CASES.json. Valid on Python 3.7.

Each gets fresh variables, of the kinds that a user's script would have, and is followed by its check.
"""

import json
import sys
import traceback

COMMON = """
import collections, gc, types
import numpy as np
batch_size, accumulation_steps, steps, lr, learning_rate, i, h, w, units = 4, 1, 10, 0.01, 0.01, 0, 12, 14, 4
history, paths, path, self, class_colours = [], ["a", "b"], "saved", types.SimpleNamespace(), [(0, 0, 0)]
array = x = y = p = images = np.full((8, 4), 0.5, "float32")
image, label, labels, std, loss = np.ones((h, w, 3)), np.ones((h, w)), np.zeros(8, "int64"), 1.0, 0.5
np.save("data.npy", x)
"""
PRELUDES = {
    "torch": """
import torch, torch.utils.checkpoint, torch.nn.functional as F
from torch.utils.data import DataLoader
device, criterion, output_dir = "cpu", F.mse_loss, "out"
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
block = layer = model[0]
model.__dict__["layers"] = list(model)
optimizer = torch.optim.Adam(model.parameters())
x = y = p = logits = q = k = v = kept = torch.full((8, 4), 0.5)
image, label, labels, total_loss = torch.ones(3, h, w), torch.ones(h, w), torch.zeros(8).long(), 0
dataset, loader, loss = x, [(x, y)], criterion(model(x), y)
torch.save(model.state_dict(), path)
""",
    "tensorflow": """
import keras, tensorflow as tf
keras.mixed_precision.set_global_policy("float32")
block = layer = keras.layers.Dense(4)
block.build((None, 4))
model, optimizer = keras.Sequential([keras.Input((4,)), block]), keras.optimizers.Adam()
x = y = p = logits = tf.constant(x)
dataset = names = tf.data.Dataset.range(4)
load, grads, rate, spec = tf.identity, [x], 0.1, tf.TensorSpec((4,))
""",
    "tf1": """
import tensorflow as tf
keras = tf.keras
keras.backend.clear_session()
images = labels = batch = array
x, y = tf.placeholder_with_default(array, (None, 4)), tf.placeholder_with_default(array, (None, 4))
p = logits = tf.matmul(x, tf.get_variable("head", (4, 4))) + tf.get_variable("encoder", (4,))
loss = accuracy = tf.reduce_mean(logits - y)
optimizer = tf.train.GradientDescentOptimizer(0.1)
train_op, grads, build, load, sess = optimizer.minimize(loss), [x], tf.identity, tf.identity, tf.Session()
sess.run(tf.global_variables_initializer())
dataset = tf.data.Dataset.range(4)
""",
    "jax": """
import jax, jax.numpy as jnp, optax
params = grads = {"w": jnp.ones((4, 4))}
x = y = p = logits = data = jnp.asarray(x)
block = predict = step = lambda params, x: x @ params["w"]
optimizer = optax.adam(0.1)
""",
}


def main(framework, listed):
    failures = {}
    with open(listed) as file:
        cases = json.load(file)
    for name, steps in cases.items():
        names = {}
        try:
            for code in (COMMON, PRELUDES[framework], *steps):
                exec(code, names)
        except Exception:
            failures[name] = "\n".join(steps) + "\n" + traceback.format_exc(limit=-2)
    with open("failures.json", "w") as file:
        json.dump(failures, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
