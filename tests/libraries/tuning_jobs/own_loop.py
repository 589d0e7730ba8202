import small
import torch
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained(small.FOLDER, dtype=torch.float32, device_map="cuda")
model.train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
for _ in range(100):
    tokens = torch.ones(2, 1024, dtype=torch.long, device="cuda")
    model(input_ids=tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
