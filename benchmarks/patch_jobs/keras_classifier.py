"""A classifier in Keras 3."""

import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.randn(128, 8).astype("float32")
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(32, "tanh"), keras.layers.Dense(8, "softmax")])
model.compile(keras.optimizers.Adam(1e-2), "sparse_categorical_crossentropy")
model.fit(x, x.argmax(1), epochs=5, shuffle=False, verbose=0)
print("result", int(model.optimizer.iterations), model.evaluate(x, x.argmax(1), batch_size=128, verbose=0))
