"""A jitted step with Optax."""

import jax
import optax

optimizer = optax.adam(1e-2)


@jax.jit
def step(params, state, x):
    loss, grads = jax.value_and_grad(lambda params: ((x @ params["w"] - x) ** 2).mean())(params)
    updates, state = optimizer.update(grads, state, params)
    return optax.apply_updates(params, updates), state, loss


params = {"w": jax.random.normal(jax.random.key(0), (64, 64))}
state = optimizer.init(params)
for seed in range(20):
    params, state, loss = step(params, state, jax.random.normal(jax.random.key(seed), (32, 64)))
print("result", float(loss))
