"""PyTorch before 1.5, which has no mixed precision."""

EXAMPLES = {
    "smaller-batch": "DataLoader(dataset, batch_size=$batch)",
    "batch-evaluation": "with torch.no_grad():\n    outputs = [model(part).cpu() for part in x.split(32)]",
    "checkpoint-activations": "x = torch.utils.checkpoint.checkpoint(block, x)",
    "leaner-optimizer": "optimizer = torch.optim.SGD(model.parameters(), lr=lr)",
    "half-weights": "model = model.half().to(device)",
    "load-on-cpu": 'model.load_state_dict(torch.load(path, map_location="cpu"))',
    "leave-room": "torch.cuda.empty_cache()  # just before the failing line",
    "drop-history": "total_loss += loss.item()  # and outputs.append(out.detach().cpu())",
    "fewer-workers": "DataLoader(dataset, num_workers=0)  # then raise it while it fits",
    "no-pinning": "DataLoader(dataset, pin_memory=False)",
}
