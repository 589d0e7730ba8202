"""Keras on TensorFlow 1."""

from oomph.stacks import keras, tensorflow_1
from oomph.stacks.base import Clues, Example, Stack

EXAMPLES: dict[str, Example] = {
    "smaller-batch": "model.fit(x, y, batch_size=$batch)  # or in your generator",
    "batch-evaluation": "model.evaluate(x, y, batch_size=32)",
    "freeze-layer": "layer.trainable = False  # then compile the model again",
    "shrink-layer": "x = keras.layers.GlobalAveragePooling2D()(x)  # in place of Flatten()",
    "leaner-optimizer": 'model.compile(optimizer="sgd", loss=loss)',
    "release-model": "keras.backend.clear_session()",
}


def is_used(clues: Clues) -> bool:
    return keras.is_any_keras(clues) and tensorflow_1.is_used(clues)


STACK = Stack(name="keras-tf1", is_used=is_used, examples=EXAMPLES)
