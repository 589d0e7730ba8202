import tempfile

import small
import torch
from datasets import Dataset
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from transformers import BertConfig, BertModel

torch.manual_seed(0)
folder = tempfile.mkdtemp()
sizes = {"vocab_size": 3, "hidden_size": 48, "intermediate_size": 512, "num_hidden_layers": 2}
BertModel(BertConfig(**sizes, hidden_dropout_prob=0, attention_probs_dropout_prob=0)).save_pretrained(folder)
small.tokenizer.save_pretrained(folder)
model = SentenceTransformer(folder)
lengths = range(1, 129)
pairs = Dataset.from_dict({"query": ["word " * (1 + n % 8) for n in lengths], "text": ["word " * n for n in lengths]})
loss = MultipleNegativesRankingLoss(model, 10.0)
arguments = SentenceTransformerTrainingArguments(
    "out", per_device_train_batch_size=64, num_train_epochs=2, optim="sgd", learning_rate=0.5, save_strategy="no"
)
trainer = SentenceTransformerTrainer(model=model, args=arguments, train_dataset=pairs, loss=loss)
print("result", trainer.train().training_loss)
