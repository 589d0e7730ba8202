"""Hand-written loops that each meet one long batch late. Its length is in the job's name. Arguments name the jobs."""

import sys

import numpy as np
import tensorflow as tf

weight = tf.Variable(tf.ones([4, 8]))


@tf.function(input_signature=[tf.TensorSpec([None, None, 4])])
def train(rows):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.tanh(rows @ weight))
    weight.assign_sub(0.1 * tape.gradient(loss, weight))
    return loss


def rows_of(lengths):
    return tf.data.Dataset.from_tensor_slices(np.array(lengths)).map(lambda length: tf.ones([length, 4]))


def padded_batches_1001():
    data = rows_of([5] * 9000 + [1001] + [5] * 999).cache().shuffle(500).padded_batch(8).prefetch(tf.data.AUTOTUNE)
    for _ in range(50):
        for rows in data:
            train(rows)


def a_step_variable_1002():
    step = tf.Variable(0)
    for rows in rows_of([5]).repeat(30_000).batch(1):
        train(rows)
        step.assign_add(1)
        if step % 20_000 == 0:
            train(tf.ones([2, 1002, 4]))
    assert int(step) == 30_000


def a_branch_in_the_function_1003():
    step = tf.Variable(0, dtype=tf.int64)

    @tf.function
    def take_step():
        step.assign_add(1)
        if step % 7000 == 6543:
            train(tf.random.normal([2, 1003, 4]))
        return train(tf.random.normal([2, 5, 4]))

    for _ in range(20_000):
        take_step()


def an_iterator_1004():
    batches = iter(rows_of([5, 6] * 4000 + [1004]).repeat().padded_batch(8))
    take_step = tf.function(lambda: train(next(batches)))
    for _ in range(100_000):
        take_step()


def a_pipeline_that_reads_a_variable_1005():
    length = tf.Variable(5)
    data = tf.data.Dataset.range(100).map(lambda _: tf.ones([2, length, 4]))
    for epoch in range(30):
        if epoch == 20:
            length.assign_add(1000)
        for rows in data:
            train(rows)


def a_whole_epoch_in_a_function_1006():
    step = tf.Variable(0)

    @tf.function
    def epoch(data):
        for rows in data:
            train(rows)
            step.assign_add(1)

    epoch(rows_of([5] * 9000 + [1006] + [5] * 999).padded_batch(8))
    assert int(step) == 1250


def until_a_step_1007():
    step = tf.Variable(0)
    while step < 25_000:
        train(tf.ones([2, 5, 4]))
        step.assign_add(1)
    assert int(step) == 25_000
    train(tf.ones([2, 1007, 4]))


def a_generator_1008():
    def examples():
        for index in range(3000):
            yield np.ones((1008 if index == 2500 else 5, 4), "float32")

    data = tf.data.Dataset.from_generator(examples, output_signature=tf.TensorSpec([None, 4])).padded_batch(8)
    for _ in range(10):
        for _step, rows in enumerate(data):
            train(rows)


def a_step_that_is_given_as_a_tensor_1009():
    for step, rows in rows_of([5]).repeat(30_000).batch(1).enumerate():
        train(rows)
        if step == 20_000:
            train(tf.ones([2, 1009, 4]))


def a_short_last_batch_1010():
    for rows in tf.data.Dataset.from_tensor_slices(np.ones((21, 5, 4), "float32")).batch(8).repeat(5000):
        train(rows)
    train(tf.ones([2, 1010, 4]))


for name, job in list(globals().items()):
    if name[-4:].isdecimal() and name[-4:] in sys.argv:
        job()
