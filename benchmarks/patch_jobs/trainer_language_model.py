"""A language model under the Trainer. Its examples are padded, and the last batch is short."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

torch.manual_seed(0)
sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
model = LlamaForCausalLM(LlamaConfig(vocab_size=50, **sizes))
data = []
for length in torch.randint(3, 12, (84,)):
    tokens, is_real = torch.randint(50, (12,)), torch.arange(12) < length
    data.append({"input_ids": tokens, "attention_mask": is_real.long(), "labels": tokens.where(is_real, -100)})
args = TrainingArguments(
    "out",
    per_device_train_batch_size=16,
    gradient_accumulation_steps=2,
    learning_rate=1e-2,
    use_cpu=not torch.cuda.is_available(),
    report_to="none",
    save_strategy="no",
)
done = Trainer(model, args, train_dataset=data).train()
print("result", done.global_step, done.training_loss, model.lm_head.weight.abs().sum().item())
