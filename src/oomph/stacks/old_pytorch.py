"""PyTorch before 1.5, which has no mixed precision."""

from oomph.stacks.base import Clues, Example, Stack

EXAMPLES: dict[str, Example] = {
    "smaller-batch": "DataLoader(dataset, batch_size=$batch)",
    "batch-evaluation": "with torch.no_grad():\n    outputs = [model(part).cpu() for part in x.split(32)]",
    "checkpoint-activations": "x = torch.utils.checkpoint.checkpoint(block, x.requires_grad_())",
    "leaner-optimizer": "optimizer = torch.optim.SGD(model.parameters(), lr=lr)",
    "half-weights": "model = model.half().to(device)\nx = x.half()  # each input that is a float",
    "load-on-cpu": 'model.load_state_dict(torch.load(path, map_location="cpu"))',
    "leave-room": "torch.cuda.empty_cache()  # just before the failing line",
    "drop-history": "total_loss += loss.item()  # and outputs.append(out.detach().cpu())",
    "fewer-workers": "DataLoader(dataset, num_workers=0)  # then raise it while it fits",
    "no-pinning": "DataLoader(dataset, pin_memory=False)",
    "tile-input": "top, left = (np.random.randint(side - $tile + 1) for side in image.shape[-2:])\n"
    "window = np.s_[..., top:top + $tile, left:left + $tile]  # of tensors, with any channels first\n"
    "image, label = image[window], label[window]",
    "use-float32": "x, model = x.float(), model.float()",
    "check-data": "assert torch.isfinite(x).all() and torch.isfinite(y).all()",
    "use-logits": "F.log_softmax(logits, dim=-1), F.logsigmoid(logits), F.cross_entropy(logits, labels)",
    "add-epsilon": "torch.sqrt(x + 1e-8), torch.log(p.clamp(min=1e-8)), x / (std + 1e-8)",
}


def is_used(clues: Clues) -> bool:
    """Mixed precision and the rest arrived later than the wordings that say "cached" and "THC"."""
    return clues.framework == "pytorch" and clues.logs("ib cached", "thc storage")


STACK = Stack(name="torch-old", is_used=is_used, examples=EXAMPLES)
