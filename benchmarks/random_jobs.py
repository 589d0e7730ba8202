"""Writes small PyTorch jobs whose memory changes on a random schedule.

Each has a few effects (sizes, depth, freezing, copies, evaluation, leaks), set off by the epoch, the step, a counter
kept by hand or a callback, at moments chosen from the seed. Each ends by checking its own counters.
"""

import random
import textwrap

_START = """\
import copy, random
import torch
from torch import nn
from torch.utils.data import DataLoader

random.seed({seed})
WIDTH = {width}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(6))
        self.head, self.depth = nn.Linear(WIDTH, 4), 2

    def forward(self, x):
        for layer in self.layers[: self.depth]:
            x = layer(x).relu()
        return self.head(x)


class State:
    rows, count, copies, kept, losses = 1, 0, [], [], []


model, state = Net(), State()
model.layers.requires_grad_({trains_all})
optimizer = torch.optim.{optimizer}(model.parameters(), lr=1e-4)
loader = DataLoader([torch.zeros(1)] * {examples}, batch_size=2)


def evaluate(rows):
    with torch.no_grad():
        return model(torch.ones(rows, WIDTH)).mean().item()


def step(number):
    loss = model(torch.ones(16 * state.rows, WIDTH)).square().mean()
    loss.backward()
    if number % {accumulated} == 0:
        optimizer.step()
        optimizer.zero_grad()
    state.losses.append(loss.item())

"""
_CALLBACK = """
class Callback{number}:
    def __init__(self):
        self.calls = 0

    def __call__(self):
        self.calls += 1
{body}


callbacks.append(Callback{number}())
"""


def _moment(draw: random.Random, counter: str, count: int) -> str:
    at = draw.randrange(max(count // 8, 1), count)
    period = draw.randint(max(count // 12, 2), max(count // 2, 2))
    return draw.choice(
        [
            f"{counter} == {at}",
            f"{counter} >= {at}",
            f"{at} <= {counter} < {at + 2}",
            f"({counter} + 1) % {period} == 0",
            f"{counter} > 0 and not {counter} % {period}",
            f"{counter} in {sorted(draw.sample(range(1, count), 2))}",
            f"{counter} // {period} == 1",
            f"{counter} / {count} > {draw.uniform(0.3, 0.8):.2f}",
        ]
    )


def _effect(draw: random.Random, counter: str, count: int) -> str:
    size, stage = draw.randint(4, 40), max(count // draw.randint(2, 5), 1)
    moment = _moment(draw, counter, count)
    return draw.choice(
        [
            f"if {moment}:\n    state.rows = {size}",
            f"if {moment}:\n    state.rows = min(state.rows * 2, 48)",
            f"state.rows = {size} if {moment} else 1",
            f"state.rows = 1 + {size} * {counter} // {count}",
            f"state.rows = {draw.sample(range(1, 40), 4)}[{counter} // {stage} % 4]",
            f"state.rows = {{{draw.randrange(count)}: {size}}}.get({counter}, 2)",
            f"if {moment}:\n    state.rows = random.choice([2, 3, {size}])",
            f"if {moment}:\n    model.depth = {draw.randint(3, 6)}",
            f"model.depth = min(2 + {counter} // {stage}, 6)",
            f"if {moment}:\n    model.layers.requires_grad_(True)",
            f"if {moment}:\n    model.layers[0].requires_grad_(False)",
            f"for layer in model.layers[: {counter} // {stage}]:\n    layer.requires_grad_(True)",
            f"if {moment} and len(state.copies) < 3:\n    state.copies.append(copy.deepcopy(model))",
            f"if {moment}:\n    state.best = copy.deepcopy(model.state_dict())",
            f"if {moment}:\n    evaluate({size * 64})",
            f"is_due = {moment}\nif is_due:\n    evaluate({size * 64})",
            f"if {moment}:\n    state.kept.append(torch.ones({size}, WIDTH))",
            f"if {moment}:\n    state.kept.append(model(torch.ones({size}, WIDTH)).mean())",
            f"if {moment}:\n    state.kept.clear()",
            f"if {moment}:\n    print({counter}, sum(state.losses) / max(len(state.losses), 1))",
        ]
    )


def job(seed: int) -> str:
    draw = random.Random(seed)
    epochs, steps = draw.randint(4, 14), draw.randint(8, 40)
    source = _START.format(
        seed=seed,
        width=draw.choice([96, 128]),
        trains_all=draw.random() < 0.5,
        optimizer=draw.choice(["SGD", "Adam"]),
        examples=2 * steps,
        accumulated=draw.choice([1, 1, 1, 2, 4]),
    )
    source += "\ncallbacks = []\n"
    in_epoch, in_step = [], []
    for number in range(draw.randint(1, 4)):
        trigger = draw.choice(["epoch", "step", "counter", "callback"])
        if trigger == "epoch":
            in_epoch.append(_effect(draw, "epoch", epochs))
        elif trigger == "step":
            in_step.append(_effect(draw, "index", steps))
        elif trigger == "counter":
            in_step.append(_effect(draw, draw.choice(["state.count", "total"]), epochs * steps))
        else:
            body = textwrap.indent(_effect(draw, "self.calls", epochs * steps), " " * 8)
            source += _CALLBACK.format(number=number, body=body)
    turn = [*in_step, "state.count += 1", "total += 1", "step(total)", "for callback in callbacks:\n    callback()"]
    inner = draw.choice(
        [
            f"for index in range({steps}):",
            "for index, batch in enumerate(loader):",
            f"index = -1\nwhile index < {steps - 1}:\n    index += 1",
        ]
    )
    epoch = "\n".join([*in_epoch, inner, textwrap.indent("\n".join(turn), "    ")])
    loops = f"total = 0\nfor epoch in range({epochs}):\n{textwrap.indent(epoch, '    ')}\n"
    if draw.random() < 0.5:
        loops = f"def main():\n{textwrap.indent(loops, '    ')}\n\nmain()\n"
    counts = "{state.count, len(state.losses), *(callback.calls for callback in callbacks)}"
    return f"{source}\n{loops}\nassert {counts} == {{{epochs * steps}}}\n"
