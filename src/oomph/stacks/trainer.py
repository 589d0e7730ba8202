"""Hugging Face's Trainer, and TRL's trainers, which extend it."""

EXAMPLES = {
    "predictions-on-host": "TrainingArguments(eval_accumulation_steps=1, ...)",
    "smaller-batch": "TrainingArguments(per_device_train_batch_size=$batch, ...)",
    "accumulate-gradients": "TrainingArguments(per_device_train_batch_size=batch_size // 2,\n"
    "                  gradient_accumulation_steps=2, ...)",
    "batch-evaluation": "TrainingArguments(per_device_eval_batch_size=1, eval_accumulation_steps=1, ...)",
    "checkpoint-activations": "TrainingArguments(gradient_checkpointing=True, ...)",
    "mixed-precision": "TrainingArguments(bf16=True, ...)  # fp16=True on a T4, a V100 or older",
    "leaner-optimizer": 'TrainingArguments(optim="adafactor", ...)',
    "fewer-workers": "TrainingArguments(dataloader_num_workers=0, ...)",
    "lower-learning-rate": "TrainingArguments(learning_rate=lr / 10, max_grad_norm=1.0, ...)",
    "wider-floats": "TrainingArguments(fp16=False, bf16=True, ...)",
}
