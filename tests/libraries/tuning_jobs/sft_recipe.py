import sys

import small
from datasets import Dataset
from transformers import HfArgumentParser
from trl import SFTConfig, SFTTrainer

(arguments,) = HfArgumentParser(SFTConfig).parse_yaml_file(sys.argv[1])
tokens = Dataset.from_dict({"input_ids": [[2] * 1024] * 32})
SFTTrainer(small.FOLDER, arguments, train_dataset=tokens, processing_class=small.tokenizer).train()
