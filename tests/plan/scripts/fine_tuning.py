"""What fine-tuning asks of Transformers, each checked against the card's own figures."""

import os
import sys

import torch
import transformers as hf

SIZES = {"vocab_size": 4096, "hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2}
MIB = 1 << 20


def peak_of(work):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return torch.cuda.max_memory_allocated() - before


def train_once(model, length=1024):
    ids = torch.full((2, length), 7, device="cuda")
    mask = torch.ones_like(ids)
    mask[0, -8:] = 0
    model.train()(ids, attention_mask=mask, labels=ids).loss.backward()
    model.zero_grad()


def weights_from_a_config():
    hf.LlamaConfig(**SIZES, tie_word_embeddings=True, dtype="bfloat16").save_pretrained("tied")
    with open("tied/model.safetensors", "w") as pointer:
        pointer.write("version https://git-lfs.github.com/spec/v1\n")
    model, found = hf.AutoModelForCausalLM.from_pretrained("tied", device_map="auto", output_loading_info=True)
    assert not any(found.values()) and model.dtype == torch.bfloat16 and model.name_or_path == "tied"
    assert model.lm_head.weight is model.model.embed_tokens.weight and model.device.type == "cuda"
    os.remove("tied/model.safetensors")
    assert hf.AutoModelForSequenceClassification.from_pretrained("tied", num_labels=3).score.out_features == 3
    model.save_pretrained("saved")
    try:
        hf.AutoModelForCausalLM.from_pretrained("saved", variant="fp16")
    except OSError:
        return
    raise AssertionError("the real job would fail for a variant that is not there")


def flash_attention():
    load = hf.AutoModelForCausalLM.from_pretrained
    eager, flash = (load("tied", attn_implementation=name).cuda() for name in ("eager", "flash_attention_2"))
    assert peak_of(lambda: train_once(eager)) - peak_of(lambda: train_once(flash)) > 2 * 2 * 4 * 1024**2 * 4
    assert "flash_attn" not in sys.modules  # a job that only tries to import it must go without


def experts():
    """A loop over experts has, in all, the rows that one grouped product has."""
    config = hf.MixtralConfig(**SIZES, num_local_experts=16, num_experts_per_tok=2)
    models = [
        hf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16, experts_implementation=name).cuda()
        for name in ("eager", "grouped_mm")
    ]
    looped, grouped = (peak_of(lambda model=model: train_once(model)) for model in models)
    assert grouped / 1.2 < looped < grouped * 1.2, (looped, grouped)


def micro_batches(leak):
    """Returns the lengths of the batches that ran."""
    model, ran = hf.AutoModelForCausalLM.from_pretrained("tied"), []

    def note(module, args, output):
        ran.append(output.shape[1])
        if leak is not None:
            leak.append(torch.empty(MIB, device="cuda"))

    model.lm_head.register_forward_hook(note)
    rows = [{"input_ids": [7] * length, "labels": [7] * length} for length in (8, 8, 8, 16, 8, 16, 8, 8)]
    options = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 8, "num_train_epochs": 1}
    arguments = hf.TrainingArguments("out", save_strategy="no", train_sampling_strategy="sequential", **options)
    hf.Trainer(model, arguments, train_dataset=rows).train()
    return ran


weights_from_a_config()
flash_attention()
experts()
assert micro_batches(leak=None) == [8, 8, 16, 8]
assert len(micro_batches(leak=[])) == 8
