"""Lightning's Trainer."""

EXAMPLES = {
    "accumulate-gradients": "Trainer(accumulate_grad_batches=2)  # and halve the loader's batch_size",
    "mixed-precision": 'Trainer(precision="16-mixed")  # precision=16 before Lightning 2',
}
