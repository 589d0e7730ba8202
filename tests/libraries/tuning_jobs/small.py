"""What a fine-tuner would download: a small model's folder, with no weights in it, and its tokenizer."""

import tempfile

from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen2Config

FOLDER = tempfile.mkdtemp()
Qwen2Config(
    vocab_size=16384,
    hidden_size=1024,
    intermediate_size=4096,
    num_hidden_layers=3,
    num_attention_heads=8,
    num_key_value_heads=8,
    architectures=["Qwen2ForCausalLM"],
).save_pretrained(FOLDER)
_words = Tokenizer(models.WordLevel({"<pad>": 0, "</s>": 1, "word": 2}, unk_token="word"))
_words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=_words, pad_token="<pad>", eos_token="</s>", model_input_names=["input_ids", "attention_mask"]
)
