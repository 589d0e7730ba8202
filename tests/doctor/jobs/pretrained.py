"""Assigns pretrained weights as constants, in a session that allows itself part of the card."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
rows = tf.placeholder(tf.float32, [None, 8192])
weights = tf.Variable(tf.zeros([8192, 8192]))
step = tf.train.MomentumOptimizer(0.1, 0.9).minimize(tf.reduce_sum(tf.matmul(rows, weights)))
config = tf.ConfigProto()
config.gpu_options.per_process_gpu_memory_fraction = 0.05
with tf.Session(config=config) as session:
    session.run(tf.global_variables_initializer())
    session.run(weights.assign(np.zeros((8192, 8192), "float32")))
    session.run(step, {rows: np.ones((4, 8192))})
