"""TensorFlow graphs that run in a session."""

EXAMPLES = {
    "smaller-batch": "sess.run(train_op, {x: images[i:i + $batch], y: labels[i:i + $batch]})",
    "batch-evaluation": "parts = [slice(i, i + 100) for i in range(0, len(images), 100)]\n"
    "scores = [sess.run(accuracy, {x: images[p], y: labels[p]}) for p in parts]\n"
    "print(np.average(scores, weights=[len(images[p]) for p in parts]))",
    "freeze-layer": "trained = [v for v in tf.trainable_variables() if $layer not in v.name]\n"
    "train_op = optimizer.minimize(loss, var_list=trained)",
    "shrink-layer": "x = tf.reduce_mean(x, [1, 2])  # in place of the reshape before the dense layer",
    "leaner-optimizer": "optimizer = tf.train.GradientDescentOptimizer(learning_rate)",
    "raise-cap": "config = tf.ConfigProto()\n"
    "config.gpu_options.per_process_gpu_memory_fraction = 0.95  # or delete this line\n"
    "sess = tf.Session(config=config)",
    "leave-room": "config = tf.ConfigProto()\nconfig.gpu_options.allow_growth = True\nsess = tf.Session(config=config)",
    "feed-data": "data = tf.placeholder(array.dtype, array.shape)\n"
    "weights = tf.Variable(data)  # or from_tensor_slices(data)\n"
    "sess.run(weights.initializer, {data: array})",
    "add-epsilon": "tf.sqrt(x + 1e-8), tf.log(tf.maximum(p, 1e-8)), x / (std + 1e-8)",
    "lower-learning-rate": "grads, _ = tf.clip_by_global_norm(grads, 1.0)",
}
