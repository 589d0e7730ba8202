"""JAX, with Optax."""

from oomph.stacks.base import Example, Stack

EXAMPLES: dict[str, Example] = {
    "smaller-batch": "batch = jax.tree_util.tree_map(lambda a: a[i:i + $batch], data)",
    "accumulate-gradients": "optimizer = optax.MultiSteps(optimizer, every_k_schedule=2)  # and halve the batch",
    "batch-evaluation": "outputs = [predict(params, x[i:i + 32]) for i in range(0, len(x), 32)]",
    "checkpoint-activations": "x = jax.checkpoint(block)(params, x)",
    "leaner-optimizer": "optimizer = optax.adafactor(learning_rate)",
    "donate-state": "step = jax.jit(step, donate_argnums=(0, 1))  # the places of the weights and the state",
    "half-weights": "params = jax.tree_util.tree_map(lambda a: a.astype(jnp.bfloat16), params)",
    "raise-cap": "XLA_PYTHON_CLIENT_MEM_FRACTION=.95 $command",
    "leave-room": "XLA_PYTHON_CLIENT_PREALLOCATE=false $command",
    "feed-data": "step = jax.jit(lambda params, data: ...)  # data as an argument, not a global",
    "stable-arguments": "step = jax.jit(step)  # no static_argnums for a value that changes",
    "use-logits": "jax.nn.log_softmax(logits), jax.nn.log_sigmoid(logits)",
    "add-epsilon": "jnp.sqrt(x + 1e-8), jnp.log(jnp.maximum(p, 1e-8)), x / (std + 1e-8)",
    "lower-learning-rate": "optax.chain(optax.clip_by_global_norm(1.0), optax.adam(lr / 10))",
}


STACK = Stack(name="jax", is_used=lambda clues: clues.framework == "jax", examples=EXAMPLES)
