"""Session jobs that each meet one long batch late. Its length is in the job's name. Arguments name the jobs to run."""

import sys

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()


def training(rows):
    weight = tf.get_variable("weight", [4, 8])
    loss = tf.reduce_mean(tf.tanh(tf.matmul(tf.reshape(rows, [-1, 4]), weight)))
    return loss, tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step())


def started():
    session = tf.Session()
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    return session


def rows_of(lengths):
    return tf.data.Dataset.from_tensor_slices(np.array(lengths)).map(lambda length: tf.ones([length, 4]))


def padded(lengths):
    return rows_of(lengths).padded_batch(8, [None, 4])


def until_the_data_ends_1001():
    iterator = tf.data.make_initializable_iterator(padded([5] * 9000 + [1001] + [5] * 999))
    train, session = training(iterator.get_next())[1], started()
    for _ in range(30):
        session.run(iterator.initializer)
        while True:
            try:
                session.run(train)
            except tf.errors.OutOfRangeError:
                break
    assert session.run(tf.train.get_global_step()) == 30 * 1250


def a_step_that_is_read_back_1002():
    rows = tf.placeholder(tf.float32, [2, None, 4])
    (loss, train), session, step = training(rows), started(), 0
    while step < 50_000:
        _, step = session.run([train, tf.train.get_global_step()], {rows: np.ones((2, 5, 4))})
        if step == 31_415:
            session.run(loss, {rows: np.ones((2, 1002, 4))})


def a_branch_in_the_graph_1003():
    step = tf.train.get_or_create_global_step()
    rows = tf.cond(tf.equal(step % 7000, 6543), lambda: tf.random_normal([1003, 4]), lambda: tf.random_normal([5, 4]))
    train, session = training(rows)[1], started()
    for _ in range(20_000):
        session.run(train)
    assert session.run(step) == 20_000


def a_size_in_the_graph_1004():
    step = tf.train.get_or_create_global_step()
    train, session = training(tf.random_normal([5 + step // 10 % 1000, 4]))[1], started()
    for _ in range(15_000):
        session.run(train)


def a_monitored_session_1005():
    rows = tf.placeholder(tf.float32, [2, None, 4])
    loss, train = training(rows)
    global_step = tf.train.get_global_step()
    with tf.train.MonitoredTrainingSession(hooks=[tf.train.StopAtStepHook(last_step=40_000)]) as session:
        while not session.should_stop():
            _, step = session.run([train, global_step], {rows: np.ones((2, 5, 4))})
            if step == 25_000:
                session.run(loss, {rows: np.ones((2, 1005, 4))})
    assert step >= 39_999


def _model(features, labels, mode):
    loss, train = training(features)
    return tf.estimator.EstimatorSpec(mode, features, loss, train)


def an_estimator_1006():
    estimator = tf.estimator.Estimator(_model)
    estimator.train(lambda: padded([5, 6, 7] * 3000 + [1006] * 8).shuffle(100).repeat(), max_steps=100_000)
    assert estimator.get_variable_value("global_step") == 100_000


def an_estimators_evaluation_1007():
    train = tf.estimator.TrainSpec(lambda: padded([5] * 800).repeat(), max_steps=10_000)
    evaluation = tf.estimator.EvalSpec(lambda: padded([5] * 4000 + [1007] + [5] * 800), steps=None)
    tf.estimator.train_and_evaluate(tf.estimator.Estimator(_model), train, evaluation)


def an_estimators_hook_1008():
    class Preview(tf.train.SessionRunHook):
        def begin(self):
            self.step = tf.train.get_global_step()
            self.preview = tf.reduce_sum(tf.random_normal([1008, 4]))

        def before_run(self, context):
            return tf.train.SessionRunArgs(self.step)

        def after_run(self, context, values):
            if values.results == 7000:
                context.session.run(self.preview)

    tf.estimator.Estimator(_model).train(lambda: rows_of([5]).repeat(), [Preview()], steps=10_000)


def iterators_by_handle_1009():
    sets = [padded([5, 6] * 4000).repeat(), padded([5] * 3000 + [1009] + [5] * 999)]
    iterators, handle = list(map(tf.data.make_initializable_iterator, sets)), tf.placeholder(tf.string, [])
    rows = tf.data.Iterator.from_string_handle(handle, tf.float32, [None, None, 4]).get_next()
    (loss, train), session = training(rows), started()
    handles = session.run([iterator.string_handle() for iterator in iterators])
    session.run(iterators[0].initializer)
    for step in range(1, 20_001):
        session.run(train, {handle: handles[0]})
        if step % 5000 == 0:
            session.run(iterators[1].initializer)
            for _ in range(500):
                session.run(loss, {handle: handles[1]})


def buckets_1010():
    bucketed = tf.data.experimental.bucket_by_sequence_length(lambda rows: tf.shape(rows)[0], [10, 100], [16, 8, 2])
    data = rows_of([5, 50] * 3000 + [1010] + [7] * 500).apply(bucketed)
    train, session = training(tf.data.make_one_shot_iterator(data.repeat()).get_next())[1], started()
    for _ in range(100_000):
        session.run(train)


def batches_that_are_fetched_and_fed_1011():
    batch = tf.data.make_one_shot_iterator(padded([5] * 9000 + [1011] + [5] * 999).repeat()).get_next()
    rows = tf.placeholder(tf.float32, [None, None, 4])
    train, session = training(rows)[1], started()
    for _ in range(10_000):
        session.run(train, {rows: session.run(batch)})


def a_queue_that_pads_1012():
    (length,) = tf.train.slice_input_producer([np.array([5, 6] * 400 + [1012] + [5] * 99)], shuffle=False)
    train = training(tf.train.batch([tf.ones([length, 4])], 8, dynamic_pad=True))[1]
    session, coordinator = started(), tf.train.Coordinator()
    tf.train.start_queue_runners(session, coordinator)
    for _ in range(400):
        session.run(train)
    coordinator.request_stop()


for name, job in list(globals().items()):
    if name[-4:].isdecimal() and name[-4:] in sys.argv:
        with tf.Graph().as_default():
            job()
