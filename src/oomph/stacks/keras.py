"""Keras on TensorFlow 2, and Keras 3."""

from oomph.stacks import tensorflow_1
from oomph.stacks.base import Clues, Example, Stack

_MARKS = ("keras", "model fit", "ms step", "fit generator", "max queue size")

EXAMPLES: dict[str, Example] = {
    "smaller-batch": "model.fit(x, y, batch_size=$batch)  # or dataset.batch($batch)",
    "accumulate-gradients": "keras.optimizers.Adam(gradient_accumulation_steps=2)  # Keras 3; halve batch_size",
    "batch-evaluation": "model.evaluate(x, y, batch_size=32)  # or model.predict(x, batch_size=32), not model(x)",
    "freeze-layer": "layer.trainable = False  # then compile the model again",
    "shrink-layer": "x = keras.layers.GlobalAveragePooling2D()(x)  # in place of Flatten()",
    "leaner-optimizer": 'model.compile(optimizer="sgd", loss=loss)',
    "lower-learning-rate": "keras.optimizers.Adam(learning_rate=lr / 10, clipnorm=1.0)",
}


def is_any_keras(clues: Clues) -> bool:
    """A progress bar like Keras's is no sign of it beside another framework."""
    is_in_the_log = clues.framework in ("tensorflow", None) and clues.logs(*_MARKS)
    return is_in_the_log or bool(clues.apis & {"keras", "keras-tf1"})


def is_used(clues: Clues) -> bool:
    return is_any_keras(clues) and not tensorflow_1.is_used(clues)


STACK = Stack(name="keras", is_used=is_used, examples=EXAMPLES)
