import small
from datasets import Dataset
from transformers import AutoModelForCausalLM, HfArgumentParser, Trainer, TrainingArguments

(arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
arguments.num_train_epochs, arguments.save_strategy = 1, "no"
model = AutoModelForCausalLM.from_pretrained(small.FOLDER, dtype="float32")
tokens = Dataset.from_dict({"input_ids": [[2] * 16] * 64, "labels": [[2] * 16] * 64})
Trainer(model, arguments, train_dataset=tokens).train()
