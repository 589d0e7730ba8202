"""Keras on TensorFlow 2, and Keras 3."""

EXAMPLES = {
    "smaller-batch": "model.fit(x, y, batch_size=$batch)  # or dataset.batch($batch)",
    "accumulate-gradients": "keras.optimizers.Adam(gradient_accumulation_steps=2)  # Keras 3; halve batch_size",
    "batch-evaluation": "model.evaluate(x, y, batch_size=32)  # or model.predict(x, batch_size=32), not model(x)",
    "freeze-layer": "layer.trainable = False  # then compile the model again",
    "shrink-layer": "x = keras.layers.GlobalAveragePooling2D()(x)  # in place of Flatten()",
    "leaner-optimizer": 'model.compile(optimizer="sgd", loss=loss)',
    "lower-learning-rate": "keras.optimizers.Adam(learning_rate=lr / 10, clipnorm=1.0)",
}
