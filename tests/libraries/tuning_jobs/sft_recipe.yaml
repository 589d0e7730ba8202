output_dir: out
per_device_train_batch_size: 8
gradient_checkpointing: false
num_train_epochs: 1
save_strategy: "no"
