"""The operations of each distinct step, as the host reads them."""

import msgspec
import pytest

from oomph.model.operations import Operations
from oomph.probe.dry import operations as recording
from oomph.probe.dry.ledger import INPUTS, Ledger


def checked(run):
    (record,) = run.records
    assert record.error is None
    for step in record.operations.steps:
        for index, operation in enumerate(step.operations):
            assert len(operation.sources) == len(record.operations.calls[operation.call].inputs)
            assert all(source.producer is None or source.producer < index for source in operation.sources)
    return record


class Graph:
    def __init__(self, operations, step):
        self.calls, self.contexts, self.step = operations.calls, operations.contexts, step

    def find(self, kind, phase=None):
        return [
            operation
            for operation in self.step.operations
            if self.calls[operation.call].kind == kind and phase in (None, self.contexts[operation.context].phase)
        ]

    def feeders(self, operation):
        """The kind of each input's producer, or its role if it was there before."""
        return [
            self.step.given[source.position].role
            if source.producer is None
            else self.calls[self.step.operations[source.producer].call].kind
            for source in operation.sources
        ]


def test_pytorchs_steps_are_kept_once_with_who_feeds_whom(dry_run):
    source = """\
        import torch
        from torch import nn
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.first, self.norm, self.memory = nn.Linear(8, 32), nn.RMSNorm(16), nn.GRU(16, 4)
            def forward(self, x):
                hidden = self.first(x).relu_()
                return self.memory(self.norm(hidden[:, 16:]))[0].t().softmax(1)
        model = Model().cuda()
        optimizer = torch.optim.Adam(model.parameters())
        data = torch.ones(1024, 8)
        for start in range(0, 192, 64):
            model(data[start : start + 64].cuda()).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        model.eval()
        with torch.no_grad():
            rows = data[:5].cuda()
            model(rows), model(rows), model(rows)
        """
    record = checked(dry_run(source, prelude=""))
    steps = record.operations.steps
    # The first step makes the optimizer's state, and the first evaluation moves its input.
    assert [(step.first_step, step.times) for step in steps] == [(0, 1), (1, 2), (3, 1), (3, 2)]
    graph = Graph(record.operations, steps[1])
    (linear,), (norm,), (softmax,) = graph.find("addmm"), graph.find("clone", "forward"), graph.find("_softmax")
    assert graph.feeders(linear) == ["parameters", "_to_copy", "parameters"]
    assert graph.calls[linear.call].results[0].shape == (64, 32)
    assert record.blocks[linear.blocks[0] - 1].size == 64 * 32 * 4
    context = graph.contexts[linear.context]
    assert (context.site.line, context.module, context.phase, context.device) == (8, "Model.first", "forward", 0)
    assert (graph.feeders(norm), norm.sources[0].offset) == (["relu_"], 16)
    assert graph.feeders(graph.find("cudnn_gru")[0])[0] == "_fused_rms_norm"
    call = graph.calls[softmax.call]
    assert (call.inputs[0].shape, call.inputs[0].strides, call.settings["dim"]) == ((4, 64), (1, 4), 1)
    assert "_softmax" in graph.feeders(graph.find("_softmax_backward_data", "backward")[0])
    assert graph.find("_foreach_lerp_", "optimizer")
    assert Graph(record.operations, steps[3]).find("addmm", "evaluation")


def test_a_tensorflow_function_is_a_step(dry_run):
    pytest.importorskip("tensorflow")
    source = """\
        import tensorflow as tf
        weight = tf.Variable(tf.ones((8, 32)))
        @tf.function
        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.nn.relu(x @ weight))
            weight.assign_sub(tape.gradient(loss, weight))
        for rows in (64, 64, 16):
            step(tf.ones((rows, 8)))
        """
    operations = checked(dry_run(source, prelude="")).operations
    assert [step.times for step in operations.steps] == [2, 1]
    graph = Graph(operations, operations.steps[0])
    (relu,), (product,) = graph.find("Relu", "forward"), graph.find("MatMul", "backward")
    assert (graph.feeders(relu), graph.calls[relu.call].results[0].shape) == (["MatMul"], (64, 32))
    assert graph.feeders(product)[1] == "ReluGrad" and graph.calls[product.call].settings["transpose_a"]
    assert graph.feeders(graph.find("AssignSubVariableOp")[0]) == ["parameters", "MatMul"]


def test_a_jax_program_is_a_step(dry_run):
    pytest.importorskip("jax")
    source = """\
        import jax, jax.numpy as jnp
        def loss(weights, x):
            return jax.lax.scan(lambda x, weight: (jnp.tanh(x @ weight), None), x, weights)[0].sum()
        step = jax.jit(lambda weights, x: weights - jax.grad(loss)(weights, x))
        weights = jnp.ones((12, 8, 8))
        for _ in range(3):
            weights = step(weights, jnp.ones((64, 8)))
        """
    operations = checked(dry_run(source, prelude="")).operations
    (step,) = [step for step in operations.steps if Graph(operations, step).find("scan")]
    graph = Graph(operations, step)
    (tanh,), (update,) = graph.find("tanh", "forward"), graph.find("sub", "optimizer")
    assert (step.times, graph.feeders(tanh), graph.contexts[tanh.context].repeats) == (3, ["dot_general"], 12)
    assert graph.feeders(update) == ["parameters", "scan"] and graph.find("dot_general", "backward")


def test_what_is_kept_is_bounded():
    ledger = Ledger(counts_host=True)
    kept, context = recording.Operations(ledger), recording.Context(None, "", ledger.marks[0], 0)

    def run_step(rows, length):
        step, operand = kept.begin(lambda memory: (INPUTS, 0)), ((rows,), "float32", None)
        call = recording.Call("clamp_", [operand], [operand], [("max", float("inf"))])
        for _ in range(length):
            step.add(call, context, ["x"], ["x"])
        kept.keep(step)

    for rows in range(1, 101):
        run_step(rows * 37 % 101, 1)
    for length in (70_000, 50_000, 40_000):
        run_step(1, length)
    found = msgspec.json.decode(msgspec.json.encode(kept.record(lambda place: None)), type=Operations)
    assert sorted(found.calls[step.operations[0].call].inputs[0].shape[0] for step in found.steps[:4]) == [
        97,
        98,
        99,
        100,
    ]
    assert [(len(step.operations), step.is_whole) for step in found.steps[4:]] == [(60_000, False), (50_000, True)]
    assert (found.left_out, found.calls[0].settings) == (97, {"max": "inf"})
