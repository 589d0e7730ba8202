"""QLoRA under TRL, with no weights on disk and no flash-attn installed."""

import torch
import transformers as hf
from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, models
from trl import SFTConfig, SFTTrainer

sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 8, "num_key_value_heads": 2}
four_bits = hf.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_compute_dtype=torch.bfloat16)
config = hf.Qwen2Config(vocab_size=1024, num_hidden_layers=4, dtype="bfloat16", **sizes)
config.quantization_config = four_bits.to_dict()  # as in a checkpoint that is quantised already
config.save_pretrained("model")
model = hf.AutoModelForCausalLM.from_pretrained("model", attn_implementation="kernels-community/flash-attn2")
words = Tokenizer(models.WordLevel({"end": 0}, unk_token="end"))
SFTTrainer(
    model,
    SFTConfig("out", max_length=512, optim="paged_adamw_8bit", packing=True, use_liger_kernel=True, save_strategy="no"),
    train_dataset=Dataset.from_dict({"input_ids": [[5] * (100 + row) for row in range(200)]}),
    processing_class=hf.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="end", pad_token="end"),
    peft_config=LoraConfig(target_modules="all-linear"),
).train()
