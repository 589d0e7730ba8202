import argparse

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

parser = argparse.ArgumentParser()
parser.add_argument("--beams", type=int, default=8)
args = parser.parse_args()

config = LlamaConfig(vocab_size=2048, hidden_size=1024, intermediate_size=1024, num_attention_heads=8)
model = AutoModelForCausalLM.from_config(config, dtype=torch.float16).cuda().eval()
prompts = torch.full((16, 512), 7, device="cuda")
answers = model.generate(prompts, num_beams=args.beams, max_new_tokens=512)
