"""Trains through custom operations that have no shape function and no kernel, as if they were built for a GPU alone."""

import ctypes
import glob
import os
import sys

import numpy as np
import tensorflow.compat.v1 as tf

ROOT = os.path.dirname(tf.sysconfig.get_include())
LIBRARY = glob.glob(f"{ROOT}/libtensorflow_cc.so.2") or glob.glob(f"{ROOT}/python/_pywrap_tensorflow_internal.so")
C = ctypes.CDLL(LIBRARY[0])
C.TF_NewOpDefinitionBuilder.restype = C.TF_NewStatus.restype = ctypes.c_void_p
# As tf.load_op_library does, this compiles each operation's function from a string.
WRAPPER = "lambda *inputs: tf.get_default_graph().create_op(name, list(inputs), [tf.float32]).outputs[0]"


def register(name, *inputs):
    builder = ctypes.c_void_p(C.TF_NewOpDefinitionBuilder(name.encode()))
    for given in inputs:
        C.TF_OpDefinitionBuilderAddInput(builder, f"{given}: float".encode())
    C.TF_OpDefinitionBuilderAddOutput(builder, b"result: float")
    C.TF_RegisterOpDefinition(builder, ctypes.c_void_p(C.TF_NewStatus()))
    return eval(WRAPPER, {"tf": tf, "name": name})


pool, pool_gradient = register("Pool", "features"), register("PoolGrad", "gradient", "features")
tf.RegisterGradient("Pool")(lambda operation, gradient: pool_gradient(gradient, operation.inputs[0]))
style = sys.argv[1]


def loss_of(rows, weights):
    pooled = pool(tf.matmul(rows, weights))
    pooled.set_shape([None if style == "unknown" else 8, 8192])
    return tf.reduce_sum(tf.square(pooled))


tf.disable_eager_execution()
rows = tf.placeholder(tf.float32, [None, 16])
step = tf.train.GradientDescentOptimizer(0.1).minimize(loss_of(rows, tf.Variable(tf.ones([16, 8192]))))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    session.run(step, {rows: np.ones((4096, 16))})
