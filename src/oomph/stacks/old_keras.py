"""Keras on TensorFlow 1."""

EXAMPLES = {
    "smaller-batch": "model.fit(x, y, batch_size=$batch)  # or in your generator",
    "batch-evaluation": "model.evaluate(x, y, batch_size=32)",
    "freeze-layer": "layer.trainable = False  # then compile the model again",
    "shrink-layer": "x = keras.layers.GlobalAveragePooling2D()(x)  # in place of Flatten()",
    "leaner-optimizer": 'model.compile(optimizer="sgd", loss=loss)',
    "release-model": "keras.backend.clear_session()",
}
