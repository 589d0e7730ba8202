import small
from datasets import Dataset
from transformers import AutoModelForCausalLM, DataCollatorForLanguageModeling, Trainer, TrainingArguments

model = AutoModelForCausalLM.from_pretrained(small.FOLDER, dtype="float32")
texts = Dataset.from_dict({"text": ["word " * 2048] + ["word " * 100] * 199})
tokens = texts.map(lambda row: small.tokenizer(row["text"]), remove_columns="text")
arguments = TrainingArguments("out", per_device_train_batch_size=2, num_train_epochs=1, bf16=True, save_strategy="no")
collator = DataCollatorForLanguageModeling(small.tokenizer, mlm=False)
Trainer(model, arguments, train_dataset=tokens, data_collator=collator).train()
