"""A training loop that the user wrote in PyTorch."""

EXAMPLES = {
    "half-weights-as-loaded": "from_pretrained(name, torch_dtype=torch.bfloat16)  # or load it in 4 bits",
    "smaller-batch": "DataLoader(dataset, batch_size=$batch)",
    "accumulate-gradients": "for xs, ys in zip(x.chunk(2), y.chunk(2)):\n"
    "    (criterion(model(xs), ys) * len(xs) / len(x)).backward()\n"
    "optimizer.step()",
    "batch-evaluation": "with torch.no_grad():\n    outputs = [model(part).cpu() for part in x.split(32)]",
    "evaluate-without-gradients": "with torch.no_grad():\n    output = model(x)",
    "shard-state": "for layer in [*model.layers, model]:\n    torch.distributed.fsdp.fully_shard(layer)",
    "checkpoint-activations": "x = torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)  # 1.11 and later",
    "mixed-precision": 'with torch.autocast("cuda", dtype=torch.bfloat16):  # RTX 30 series, A100 and later\n'
    "    loss = criterion(model(x), y)",
    "fused-attention": "out = F.scaled_dot_product_attention(q, k, v)  # 2.0 and later",
    "freeze-layer": "layer.requires_grad_(False)  # before creating the optimizer",
    "leaner-optimizer": "optimizer = torch.optim.SGD(model.parameters(), lr=lr)",
    "optimizer-in-place": "optimizer = torch.optim.AdamW(model.parameters(), lr=lr, foreach=False)",
    "half-weights": "model = model.to(torch.bfloat16).to(device)",
    "load-on-cpu": 'model.load_state_dict(torch.load(path, map_location="cpu"))',
    "release-model": "del model, optimizer; gc.collect()",
    "raise-cap": "torch.cuda.set_per_process_memory_fraction(1.0)  # or delete the call",
    "leave-room": "torch.cuda.empty_cache()  # just before the failing line",
    "stream-input": "for x, y in loader:\n    x, y = x.to(device), y.to(device)",
    "drop-history": "total_loss += loss.item()  # and outputs.append(out.detach().cpu())",
    "free-the-graph": "loss.backward()",
    "detach-state": "$name = $name.detach()  # for an LSTM, tuple(part.detach() for part in $name)",
    "fewer-workers": "DataLoader(dataset, num_workers=0)  # then raise it while it fits",
    "no-pinning": "DataLoader(dataset, pin_memory=False)",
    "stable-arguments": "model = torch.compile(model, dynamic=True)",
    "check-data": "assert torch.isfinite(x).all() and torch.isfinite(y).all()",
    "use-logits": "F.log_softmax(logits, dim=-1), F.logsigmoid(logits), F.cross_entropy(logits, labels)",
    "add-epsilon": "torch.sqrt(x + 1e-8), torch.log(p.clamp(min=1e-8)), x / (std + 1e-8)",
    "lower-learning-rate": "torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # before optimizer.step()",
    "wider-floats": 'torch.autocast("cuda", dtype=torch.bfloat16)',
}
