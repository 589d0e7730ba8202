"""One photograph at a time, with no axis for the batch. Evaluation is never cropped."""

import json

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
with open("road_photos.json") as file:
    settings = json.load(file)["jitter"]
photo = tf.placeholder(tf.float32, [None, None, 3])
features = photo[None]
for inputs, outputs in ((3, 96), (96, 96), (96, 96), (96, 1)):
    features = tf.nn.relu(tf.nn.conv2d(features, tf.Variable(tf.ones([3, 3, inputs, outputs])), 1, "SAME"))
loss = tf.reduce_mean(features)
step = tf.train.AdamOptimizer().minimize(loss)
whole = np.zeros((settings["height"], settings["width"], 3) if settings["reesize"] else (4000, 6000, 3), "float32")
crop = whole[: settings["patch_height"], : settings["patch_width"]] if settings["crop_patch"] else whole
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    session.run(step, {photo: crop})
    session.run(loss, {photo: whole})
