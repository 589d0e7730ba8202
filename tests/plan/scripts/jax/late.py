"""JAX jobs that each meet one long batch late. Its length is in the job's name. Arguments name the jobs to run."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax

optimizer = optax.adam(0.1)


def start():
    weight = jnp.ones((4, 8))
    return {"step": jnp.asarray(0), "weight": weight, "slots": optimizer.init(weight)}


@jax.jit
def train(state, rows):
    loss, gradient = jax.value_and_grad(lambda weight: jnp.tanh(rows @ weight).mean())(state["weight"])
    updates, slots = optimizer.update(gradient, state["slots"])
    return {"step": state["step"] + 1, "weight": state["weight"] + updates, "slots": slots}, loss


def rows_of(length):
    return np.ones((2, length, 4), "float32")


def the_states_own_step_1001():
    state = start()
    for _ in range(30_000):
        state, _ = train(state, rows_of(5))
        if state["step"] % 20_000 == 0:
            train(state, rows_of(1001))
    assert int(state["step"]) == int(state["slots"][0].count) == 30_000


def until_a_step_1002():
    state = start()
    while int(state["step"]) < 25_000:
        state, _ = train(state, rows_of(1002 if int(state["step"]) == 17_000 else 5))


def a_schedule_of_lengths_1003():
    state, lengths = start(), {0: 5, 30: 1003, 31: 7}
    for epoch in range(50):
        if epoch in lengths:
            length = lengths[epoch]
        for _ in range(1000):
            state, _ = train(state, rows_of(length))


def a_generator_1004():
    def batches():
        for index in range(2000):
            yield rows_of(1004 if index == 1500 else 5)

    state = start()
    for _ in range(10):
        for rows in batches():
            state, _ = train(state, rows)


def stopping_on_the_loss_1005():
    state = start()
    for epoch in range(40):
        for _ in range(100):
            state, loss = train(state, rows_of(1005 if epoch == 30 else 5))
        if loss < 10:
            break


def a_generator_that_is_asked_1006():
    def batches():
        while True:
            for index in range(2000):
                yield rows_of(1006 if index == 1500 else 5)

    state, stream = start(), batches()
    for _ in range(10_000):
        state, _ = train(state, next(stream))


for name, job in list(globals().items()):
    if name[-4:].isdecimal() and name[-4:] in sys.argv:
        job()
