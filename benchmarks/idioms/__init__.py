"""Small jobs in many styles, by the verdict that each deserves on a 16 GiB card. `oversize()` needs 40 GiB."""

import textwrap

from benchmarks.plan_schedules import dry_runs
from oomph.doctor.plan import report_on
from oomph.model.device import Device

PRELUDE = """\
import collections, contextlib, copy, dataclasses, functools, itertools, math, queue, random, threading, time, types
import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset
HUGE = 5 << 20
model = nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def step(rows=8):
    loss = model(torch.ones(rows, 1024, device="cuda")).mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()
def oversize():
    step(HUGE)
def attend(batch):
    tokens = batch.cuda()
    scores = torch.ones(len(tokens), tokens.shape[1], tokens.shape[1], 16, device="cuda")
    return step()
def padded(examples):
    return pad_sequence([torch.as_tensor(example) for example in examples], batch_first=True)
"""
FIRST_LINE = PRELUDE.count("\n") + 1
_CARD = Device("", 16 << 30, (8, 0))


def reports(jobs, folder, imports=""):
    scripts = {name: folder / f"job_{number}.py" for number, name in enumerate(jobs)}
    for name, script in scripts.items():
        script.write_text(PRELUDE + textwrap.dedent(jobs[name]).lstrip("\n"))
    runs = dry_runs([str(script) for script in scripts.values()], on_cpu=False, imports=imports)
    return {name: report_on(run, (_CARD,), False) for name, run in zip(jobs, runs, strict=True)}
