"""zero.py STAGE DEVICE: DeepSpeed by itself, with its optimizer's state on that device. The model has 64 Mi weights."""

import sys

import deepspeed
import torch

zero = {"stage": int(sys.argv[1]), "reduce_bucket_size": 1 << 22, "offload_optimizer": {"device": sys.argv[2]}}
config = {"train_micro_batch_size_per_gpu": 2, "bf16": {"enabled": True}, "zero_optimization": zero}
config["optimizer"] = {"type": "AdamW", "params": {"lr": 1e-3}}
model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048, bias=False) for _ in range(16)))
engine = deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)[0]
for _ in range(100):
    engine.backward(engine(torch.ones(2, 2048, dtype=torch.bfloat16, device=engine.device)).mean())
    engine.step()
