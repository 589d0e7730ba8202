"""Random weights with the shapes of VGG-16's."""

import os

import numpy as np

_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # channels and layers


def layers():
    """Each layer's name, weights and biases. They are small, so that the losses stay finite."""
    shapes, inputs = {}, 3
    for block, (channels, count) in enumerate(_BLOCKS, 1):
        for layer in range(1, count + 1):
            shapes[f"conv{block}_{layer}"], inputs = (3, 3, inputs, channels), channels
    shapes.update(fc6=(7 * 7 * 512, 4096), fc7=(4096, 4096), fc8=(4096, 1000))
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        scale = np.float32(np.prod(shape[:-1]) ** -0.5)
        yield name, random.standard_normal(shape, np.float32) * scale, np.zeros(shape[-1], np.float32)


def save(path, weights):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    np.save(path, weights)
