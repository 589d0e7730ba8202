"""Losses and models in pieces, beside the whole batch. Prints each one's difference, or its refusal, as JSON."""

import json
import sys
from importlib import import_module

import numpy as np
import tensorflow as tf
from keras_batching import NotPerRowError, evaluate_in_batches, gradients_in_pieces

keras = import_module(sys.argv[1])
keras.backend.set_floatx("float64")
layers, numbers = keras.layers, np.random.RandomState(0)
x, y, mask = numbers.randn(22, 8), numbers.randint(0, 8, 22), np.float64(numbers.rand(22) > 0.3)
mask[8:16] = 0


def model_of(*parts):
    return keras.Sequential([keras.Input((8,)), *parts])


net = model_of(layers.Dense(8, kernel_regularizer="l2"))
dropping = model_of(layers.Dropout(1e-12), net)
entropy = keras.losses.SparseCategoricalCrossentropy


def each(x, y):
    return tf.nn.sparse_softmax_cross_entropy_with_logits(y, net(x))


LOSSES = {
    "library mean": lambda x, y, m: keras.losses.MeanSquaredError()(x, net(x)),
    "library entropy": lambda x, y, m: entropy(from_logits=True)(y, net(x)),
    "library weights": lambda x, y, m: entropy(from_logits=True)(y, net(x), sample_weight=m),
    "sum": lambda x, y, m: tf.reduce_sum(each(x, y)),
    "masked": lambda x, y, m: tf.reduce_sum(each(x, y) * m) / tf.reduce_sum(m),
    "penalty": lambda x, y, m: tf.reduce_mean(each(x, y)) + tf.add_n(net.losses),
    "dropout": lambda x, y, m: tf.reduce_mean(tf.square(dropping(x, training=True))),
    "compiled": tf.function(lambda x, y, m: tf.reduce_mean(each(x, y))),
    "refused: pairs": lambda x, y, m: tf.reduce_mean(tf.matmul(net(x), net(x), transpose_b=True)),
    "refused: root": lambda x, y, m: tf.sqrt(tf.reduce_mean(each(x, y))),
    "refused: dice": lambda x, y, m: tf.reduce_sum(each(x, y) * m) / tf.reduce_sum(each(x, y)),
    "refused: sum and penalty": lambda x, y, m: tf.reduce_sum(each(x, y)) + tf.add_n(net.losses),
    "refused: over zero": lambda x, y, m: tf.math.divide_no_nan(tf.reduce_sum(each(x, y)), tf.reduce_sum(m)),
}
attention = layers.MultiHeadAttention(2, 2)
PICTURES = [layers.Reshape((2, 4, 1)), layers.Conv2D(2, 2), layers.BatchNormalization(), layers.Flatten()]
MODELS = {
    "convolutions": model_of(*PICTURES, layers.Dropout(0.5), layers.Dense(3, "softmax")),
    "norm": model_of(layers.Reshape((2, 4)), layers.Dense(3, "gelu"), layers.LayerNormalization()),
    "attention": lambda x, training: attention(*[tf.reshape(x, (-1, 2, 4))] * 2),
    "refused: maximum": model_of(layers.Lambda(lambda x: x / tf.reduce_max(x))),
}


def difference_in_gradients(loss_of):
    with tf.GradientTape() as tape:
        loss = loss_of(x, y, mask)
    expected = [loss, *tape.gradient(loss, net.trainable_variables)]
    loss, gradients = gradients_in_pieces(net, loss_of, (x, y, mask), 8)
    return max(float(np.abs(a - b).max()) for a, b in zip(expected, [loss, *gradients], strict=True))


def difference_in_outputs(model):
    return float(np.abs(model(x, training=False) - evaluate_in_batches(model, x, 8)).max())


def outcome(compare, case):
    try:
        return compare(case)
    except NotPerRowError as error:
        return str(error)


found = {f"{name} (loss)": outcome(difference_in_gradients, loss_of) for name, loss_of in LOSSES.items()}
found.update({f"{name} (model)": outcome(difference_in_outputs, model) for name, model in MODELS.items()})
normed = model_of(layers.Dense(2), layers.BatchNormalization())
gradients_in_pieces(normed, lambda x: tf.reduce_mean(normed(x, training=True)), x, 8, allow_batch_norm=True)
print(json.dumps(found))
