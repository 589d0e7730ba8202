"""Steps in pieces, beside the whole batch's. Prints each one's difference, or its refusal, as JSON."""

import json

import numpy as np
import tensorflow.compat.v1 as tf
from session_batching import NotPerRowError, train_in_pieces

tf.disable_v2_behavior()
numbers = np.random.RandomState(0)
x, y, mask = tf.placeholder(tf.float64, [None, 8]), tf.placeholder(tf.int64, [None]), tf.placeholder(tf.float64, [None])
feeds = {x: numbers.randn(22, 8), y: numbers.randint(0, 8, 22), mask: np.float64(numbers.rand(22) > 0.3)}
feeds[mask][8:16] = 0
weights = tf.Variable(numbers.randn(8, 8))
scores = tf.matmul(x, weights)
each = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=scores)
LOSSES = {
    "mean": tf.reduce_mean(each),
    "sum": tf.reduce_sum(each),
    "masked": tf.reduce_sum(each * mask) / tf.reduce_sum(mask),
    "by count": tf.reduce_sum(each) / tf.cast(tf.shape(scores)[0], tf.float64),
    "penalty": tf.reduce_mean(each) + 0.1 * tf.nn.l2_loss(weights),
    "dropout": tf.reduce_mean(tf.square(tf.nn.dropout(scores, rate=1e-12))),
    "float32 library": tf.losses.sparse_softmax_cross_entropy(y, scores),
    "float32 library weights": tf.losses.sparse_softmax_cross_entropy(y, scores, mask),
    "refused: pairs": tf.reduce_mean(tf.matmul(scores, scores, transpose_b=True)),
    "refused: root": tf.sqrt(tf.reduce_mean(each)),
    "refused: worst": tf.reduce_max(each),
    "refused: dice": tf.reduce_sum(each * mask) / tf.reduce_sum(each),
    "refused: sum and penalty": tf.reduce_sum(each) + tf.nn.l2_loss(weights),
    "refused: two counts": tf.reduce_mean(each) + tf.reduce_sum(each * mask) / tf.reduce_sum(mask),
}


def difference(loss):
    optimizer = tf.train.GradientDescentOptimizer(1.0)
    pairs = optimizer.compute_gradients(loss)
    train_op = optimizer.apply_gradients(pairs)
    with tf.Session() as session:
        session.run(weights.initializer)
        before, expected = session.run(weights), session.run(weights - pairs[0][0], feeds)
        try:
            train_in_pieces(session, train_op, loss, pairs, feeds, 8)
        except NotPerRowError as error:
            assert (session.run(weights) == before).all()
            return str(error)
        return float(np.abs(session.run(weights) - expected).max())


print(json.dumps({name: difference(loss) for name, loss in LOSSES.items()}))
