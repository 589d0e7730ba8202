import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=64, n_head=2))
rows = [{"input_ids": torch.ones(256, dtype=torch.long), "labels": torch.ones(256, dtype=torch.long)}] * 400
arguments = TrainingArguments("out", per_device_eval_batch_size=2, max_steps=2, report_to="none", save_strategy="no")
trainer = Trainer(model, arguments, train_dataset=rows, eval_dataset=rows, compute_metrics=lambda _: {})
trainer.train()
trainer.evaluate()
