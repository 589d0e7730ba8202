"""What other estimators say of the scenarios, and what the largest one costs to plan.

    python benchmarks/plan_peers.py FOLDER

It needs torchinfo and Accelerate. None of the peers can take a script, so each script is run as far as its first
forward pass, and its model and input are handed over. MemTracker also gets a training step written by hand, below.
Their times are for the estimate alone; oomph's include starting Python, the imports and the whole script.
"""

import json
import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path


def losses():
    import torch
    import torch.nn.functional as F

    def classify(output, x):
        return F.cross_entropy(output, torch.zeros(len(x), dtype=torch.long))

    def segment(output, x):
        mask, chance = torch.zeros_like(output), output.sigmoid()
        dice = 1 - (2 * (chance * mask).sum() + 1) / (chance.sum() + mask.sum() + 1)
        return F.binary_cross_entropy_with_logits(output, mask) + dice

    return {
        "torch_resnet.py": (classify, lambda weights: torch.optim.SGD(weights, 0.1, momentum=0.9, weight_decay=1e-4)),
        "torch_unet.py": (segment, torch.optim.Adam),
        "torch_gpt.py": (lambda output, x: F.cross_entropy(output.flatten(0, 1), x.flatten()), torch.optim.AdamW),
        "torch_hf_trainer.py": (lambda output, x: output.loss, lambda weights: torch.optim.AdamW(weights, fused=True)),
        "torch_lightning_cnn.py": (classify, torch.optim.Adam),
        "torch_llama.py": (lambda output, x: output.loss, torch.optim.AdamW),
        "torch_superres.py": (lambda output, x: F.l1_loss(output, torch.zeros_like(output)), torch.optim.Adam),
    }


class Captured(BaseException):
    pass


def first_pass(job):
    import torch

    call = torch.nn.Module.__call__

    def capture(model, *args, **kwargs):
        if not torch.is_grad_enabled():
            return call(model, *args, **kwargs)
        raise Captured(model, args, kwargs)

    torch.nn.Module.__call__, sys.argv = capture, job
    try:
        runpy.run_path(job[0], run_name="__main__")
    except Captured as captured:
        return captured.args
    finally:
        torch.nn.Module.__call__ = call


def by_torchinfo(model, args, kwargs, name):
    import torchinfo

    tensors = {key: value for key, value in kwargs.items() if getattr(value, "ndim", 0)}
    found = torchinfo.summary(model, input_data=list(args) or tensors, mode="train", verbose=0)
    return found.total_input + found.total_output_bytes + found.total_param_bytes


def by_accelerate(model, args, kwargs, name):
    """The arithmetic of `accelerate estimate-memory`, whose command line takes only a model on the Hub."""
    from accelerate.commands.estimate import calculate_maximum_sizes, estimate_training_usage

    return max(estimate_training_usage(calculate_maximum_sizes(model)[0], "float32").values())


def by_memtracker(model, args, kwargs, name):
    import torch
    from torch.distributed._tools.mem_tracker import MemTracker

    loss_of, make_optimizer = losses()[name]
    optimizer, tracker = make_optimizer(model.parameters()), MemTracker()
    tracker.track_external(model, optimizer, *args)
    with tracker:
        for _ in range(2):
            output = model(*args, **kwargs)
            loss_of(output, args[0] if args else None).backward()
            optimizer.step()
            optimizer.zero_grad()
            tracker.reset_mod_stats()
    return tracker.get_tracker_snapshot("peak")[torch.device("cpu")]["Total"]


def ask_peers(job):
    model, args, kwargs = first_pass(job)
    answers = []
    for peer in (by_torchinfo, by_accelerate, by_memtracker):
        start = time.monotonic()
        try:
            answers.append((peer(model, args, kwargs, Path(job[0]).name), time.monotonic() - start))
        except Exception as error:
            answers.append((type(error).__name__, 0))
    print("\n" + json.dumps(answers))


def cost(command):
    """Processor seconds, which other work on the machine disturbs less than the clock's."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, capture_output=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return output, sum(after[:2]) - sum(before[:2]), after.ru_maxrss / 1024


def main(folder):
    plan = [sys.executable, "-m", "oomph", "plan", "--no-fix", "--format", "json"]
    for batch in ("4", "64"):
        _, _, most = cost(
            [*plan, "--gpu", "a100", "--", sys.executable, folder / "torch_llama.py", "--batch-size", batch]
        )
        print(f"Planning 7 billion parameters at batch {batch} takes at most {most:.0f} MiB")
    print("\n| Script | oomph | torchinfo | Accelerate | MemTracker |\n|---|---|---|---|---|")
    for case in json.loads((folder / "torch.json").read_text()):
        if "cpu_peak_bytes" in case and "--amp" not in case["args"]:
            job, truth = [str(folder / case["script"]), *case["args"]], case["cpu_peak_bytes"]["torch"]
            report, seconds, _ = cost([*plan, "--device", "cpu", "--", sys.executable, *job])
            peers = json.loads(cost([sys.executable, __file__, "--peers", *job])[0].splitlines()[-1])
            answers = [(json.loads(report)["peak"]["tensor_bytes"], seconds), *peers]
            cells = [
                size if isinstance(size, str) else f"{size / truth - 1:+.1%}, {took:.1f} s" for size, took in answers
            ]
            print(f"| `{case['script']}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    ask_peers(sys.argv[2:]) if sys.argv[1] == "--peers" else main(Path(sys.argv[1]).resolve())
