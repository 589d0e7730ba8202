"""Saves over a real file with each library, and reads back what it saved."""

import os
import shutil
import sqlite3

import h5py
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

values = torch.arange(4.0)

torch.save({"w": values}, "best.pt")
assert torch.load("best.pt", mmap=True)["w"].equal(values)
os.makedirs("new/run")
torch.save(values, f="new/run/last.pt")
os.replace("new/run/last.pt", "last.pt")
assert torch.load("last.pt").equal(values)

traced = torch.jit.trace(torch.nn.ReLU(), values)
traced.save("traced.pt")
assert torch.jit.load("traced.pt")(values).equal(values)

safetensors.torch.save_file({"w": values}, "model.safetensors")
assert safetensors.torch.load_file("model.safetensors")["w"].equal(values)
safetensors.numpy.save_file({"w": np.ones(2)}, "numpy.safetensors")
assert safetensors.numpy.load_file("numpy.safetensors")["w"].sum() == 2

huge = torch.empty(1 << 32, device="meta")
huge.oomph_has_data = lambda: False  # as on the virtual GPU
safetensors.torch.save_file({"huge": huge, "step": torch.tensor(7)}, "huge.safetensors", {"format": "pt"})
with safetensors.safe_open("huge.safetensors", "np") as file:
    assert (file.get_slice("huge").get_shape(), file.get_tensor("step")) == ([1 << 32], 7)
shutil.copy("huge.safetensors", "copy.safetensors")
assert os.path.getsize("copy.safetensors") > 1 << 34

np.save("array.npy", np.ones(3))
assert np.load("array.npy").sum() == 3
np.ones(3).tofile("raw.bin")
assert np.fromfile("raw.bin").sum() == 3
np.memmap("mapped.bin", "u1", "r+")[0] = ord("R")
assert np.fromfile("mapped.bin", "S4", 1)[0] == b"Real"

with h5py.File("weights.h5", "w") as file:
    file["a"] = 1
with h5py.File("weights.h5", mode="a") as file:
    file["b"] = 2
assert list(h5py.File("weights.h5")) == ["a", "b"]

with sqlite3.connect("study.db") as database:
    database.execute("insert into trials values (2)")
assert sqlite3.connect("file:study.db?mode=ro", uri=True).execute("select * from trials").fetchall() == [(1,), (2,)]

assert len(list(torch.utils.data.DataLoader(range(4), num_workers=1))) == 4
