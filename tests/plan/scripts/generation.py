"""Each way of generating, with an end token at every index that a made-up value could be."""

import torch
import transformers as hf

SIZES = {"vocab_size": 4096, "hidden_size": 256, "intermediate_size": 64, "num_hidden_layers": 2}
COMMON = {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 2, "eos_token_id": [0, 1]}
llama = hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES, **COMMON))
windowed = hf.MistralForCausalLM(hf.MistralConfig(**SIZES, **COMMON, sliding_window=32))
T5 = {"vocab_size": 512, "d_model": 32, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
t5 = hf.T5ForConditionalGeneration(hf.T5Config(**T5))
prompt = torch.full((64, 5), 7, device="cuda")
passes = []
llama.lm_head.register_forward_hook(lambda *args: passes.append(None))


def lengths(model, tokens, **options):
    """Of the result, and of what its cache holds."""
    options.update(max_new_tokens=tokens, attention_mask=torch.ones_like(prompt), return_dict_in_generate=True)
    result = model.cuda().eval().generate(prompt, **options)
    assert len(result.scores or ()) == (tokens if options.get("output_scores") else 0)
    assert not {0, 1, 2} & set(result.sequences[:, 1:].flatten().tolist())  # where the job would cut its text
    cache = next((value for value in result.values() if isinstance(value, hf.Cache)), None)
    layers = getattr(cache, "self_attention_cache", cache).layers if cache else []
    return result.sequences.shape[1], *{layer.keys.shape[2] for layer in layers}


def has_any_word(tokens, scores):
    return tokens[0, -1].item() >= 0


assert lengths(llama, 2000) == (2005, 2004) and len(passes) < 10
assert lengths(llama, 300, do_sample=True, top_p=0.9, repetition_penalty=1.2, max_time=0.0) == (305, 304)
assert lengths(llama, 30, output_scores=True) == (35, 34)
assert lengths(llama, 300, cache_implementation="static") == (305, 304)
assert lengths(llama, 300, cache_implementation="offloaded") == (305, 304)
assert lengths(llama, 300, use_cache=False) == (305,)
assert lengths(windowed, 300) == (305, 31)
assert lengths(t5, 40, num_beams=3, num_return_sequences=2, early_stopping=True) == (41, 40)
assert lengths(llama, 30, stopping_criteria=[has_any_word]) == (35, 34)
assert 40 <= lengths(llama, 300, stopping_criteria=[lambda tokens, scores: tokens.shape[1] >= 40])[0] < 45


class OwnCache(hf.DynamicCache):
    """With a cache of an unknown kind, every token really runs."""


peaks = []
for cache in (hf.DynamicCache, OwnCache):
    torch.cuda.reset_peak_memory_stats()
    passes.clear()
    lengths(llama, 40, cache=cache())
    peaks.append(torch.cuda.max_memory_allocated())
assert len(passes) == 40 and abs(peaks[0] - peaks[1]) < peaks[1] / 1000
