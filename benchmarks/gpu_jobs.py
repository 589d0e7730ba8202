"""Training jobs of different kinds, for gpu_check.py. They need only PyTorch, and take 3 to 6 GiB on a GPU.

    python benchmarks/gpu_jobs.py DEVICE NAME... [--measure]

With --measure, the last line printed is each real run's peak, as JSON. On the CPU the jobs are much smaller.
"""

import functools
import itertools
import json
import sys
import time

import torch
import torch.nn.functional as F
from forking import run_each
from torch import nn
from torch.utils.checkpoint import checkpoint

STEPS, WORDS, HEADS, KEY_HEADS = 3, 4096, 8, 2


class Language(nn.Module):
    def __init__(self, width, make_layer, recompute=False):
        super().__init__()
        self.recompute = recompute
        self.words, self.head = nn.Embedding(WORDS, width), nn.Linear(width, WORDS)
        self.layers = nn.ModuleList(make_layer(width) for _ in range(4))

    def forward(self, tokens):
        x = self.words(tokens)
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.recompute else layer(x)
        return self.head(x).flatten(0, 1)


def encoder_layer(width):
    return nn.TransformerEncoderLayer(width, HEADS, 4 * width, batch_first=True)


def bare_softmax(query, key, value):
    return (query @ key.transpose(2, 3) / query.shape[-1] ** 0.5).softmax(-1) @ value


def grouped(query, key, value):
    if torch.__version__ >= "2.5":
        return F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
    key, value = (tensor.repeat_interleave(HEADS // KEY_HEADS, 1) for tensor in (key, value))
    return F.scaled_dot_product_attention(query, key, value, is_causal=True)


class Adapted(nn.Linear):
    """LoRA: a frozen layer, and two thin ones that are trained."""

    def __init__(self, before, after):
        super().__init__(before, after)
        self.requires_grad_(False)
        self.adapter = nn.Sequential(nn.Dropout(0.1), nn.Linear(before, 8, bias=False), nn.Linear(8, after, bias=False))

    def forward(self, x):
        return super().forward(x) + 2 * self.adapter(x)


class DecoderLayer(nn.Module):
    def __init__(self, attend, key_heads, linear, width):
        super().__init__()
        self.attend, self.head_width, self.norm = attend, width // HEADS, nn.LayerNorm(width)
        self.projections = nn.ModuleList(linear(width, n * self.head_width) for n in (HEADS, key_heads, key_heads))
        self.feed = nn.Sequential(nn.LayerNorm(width), linear(width, 4 * width), nn.GELU(), linear(4 * width, width))

    def forward(self, x):
        normed = self.norm(x)
        heads = (project(normed).unflatten(2, (-1, self.head_width)).transpose(1, 2) for project in self.projections)
        x = x + self.attend(*heads).transpose(1, 2).flatten(2)
        return x + self.feed(x)


class Recurrent(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.lstm, self.head = nn.LSTM(32, width, 2, batch_first=True), nn.Linear(width, 10)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


def convolutional(width):
    def stage(before, after):
        return nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(inplace=True), nn.MaxPool2d(2)

    stages = (*stage(3, width), *stage(width, 2 * width), *stage(2 * width, 4 * width))
    return nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4 * width, 10))


# Each kind's layer, and its batch on a GPU.
LANGUAGES = {
    "transformer": (encoder_layer, 24),
    "recomputed": (encoder_layer, 48),
    "softmax": (functools.partial(DecoderLayer, bare_softmax, HEADS, nn.Linear), 12),
    "grouped": (functools.partial(DecoderLayer, grouped, KEY_HEADS, nn.Linear), 24),
    "lora": (functools.partial(DecoderLayer, F.scaled_dot_product_attention, HEADS, Adapted), 24),
}


def build(kind, device):
    """The model, and one batch of its input."""

    def size(on_a_gpu, on_the_cpu):
        return on_a_gpu if device == "cuda" else on_the_cpu

    if kind == "mlp":
        width = size(10240, 1024)
        layers = nn.Linear(width, width), nn.GELU(), nn.Dropout(), nn.Linear(width, width), nn.Linear(width, 10)
        return nn.Sequential(*layers), torch.randn(size(4096, 256), width, device=device)
    if kind == "cnn":
        side = size(224, 96)
        return convolutional(size(64, 16)), torch.randn(size(96, 8), 3, side, side, device=device)
    if kind == "lstm":
        return Recurrent(size(512, 128)), torch.randn(size(160, 16), size(400, 100), 32, device=device)
    make_layer, batch = LANGUAGES[kind]
    model = Language(size(512, 128), make_layer, recompute=kind == "recomputed")
    if kind == "lora":
        model.words.requires_grad_(False), model.head.requires_grad_(False)
    return model, torch.randint(WORDS, (size(batch, 2), size(1024, 64)), device=device)


def train(device, name, after_step=lambda: None):
    kind, *variants = name.split("-")
    model, inputs = build(kind, device)
    model.to(device, memory_format=torch.channels_last if "last" in variants else torch.preserve_format)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, fused=True if "fused" in variants else None)
    scaler = torch.cuda.amp.GradScaler(init_scale=1.0, enabled="amp" in variants and device == "cuda")
    for _ in range(STEPS):
        optimizer.zero_grad()
        with torch.autocast(device, enabled="amp" in variants):
            scores = model(inputs)
            loss = F.cross_entropy(scores, torch.zeros(len(scores), dtype=torch.long, device=device))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        after_step()


@functools.cache
def is_a_kernel(name):
    """An operation that is not merely made of others."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    overloads = [found for found in torch._C._dispatch_get_all_op_names() if found.partition(".")[0] == name]
    return bool(overloads) and not any(
        has_kernel(found, "CompositeImplicitAutograd") and not has_kernel(found, "CPU") for found in overloads[:1]
    )


def allocations(event, kernel=None):
    """Each with the outermost kernel that was running, if any."""
    if hasattr(event.extra_fields, "alloc_size"):
        yield event.start_time_ns, event.extra_fields.ptr, event.extra_fields.alloc_size, kernel
    elif kernel is None and is_a_kernel(event.name):
        kernel = object()
    for child in event.children:
        yield from allocations(child, kernel)


def peak_on_the_cpu(name):
    """The CPU has no max_memory_allocated. This is the most that was held, without scratch memory inside a kernel."""
    torch.set_num_threads(1)
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        train("cpu", name)
    events = [found for root in profile.kineto_results.experimental_event_tree() for found in allocations(root)]
    changes, made = [], {}
    for _, address, size, kernel in sorted(events, key=lambda found: found[0]):
        if size > 0:
            made[address] = len(changes), kernel
            changes.append(size)
        elif address in made:
            index, maker = made.pop(address)
            if maker is not None and maker is kernel:
                changes[index] = 0
            else:
                changes.append(size)
    return int(torch.tensor(changes).cumsum(0).max())


def measure(device, name):
    if device == "cpu":
        return {"machine": "the CPU", "tensor_bytes": peak_on_the_cpu(name)}
    if not torch.cuda.is_available():
        sys.exit("This PyTorch sees no GPU. Name another interpreter with --python, or give --device cpu.")
    ends = []

    def note_end():
        torch.cuda.synchronize()
        ends.append(time.perf_counter())

    train(device, name, note_end)
    free, capacity = torch.cuda.mem_get_info()
    reserved = torch.cuda.max_memory_reserved()
    return {
        "machine": torch.cuda.get_device_name(),
        "tensor_bytes": torch.cuda.max_memory_allocated(),
        "step_seconds": min(later - earlier for earlier, later in itertools.pairwise(ends)),
        "reserved_bytes": reserved,
        "total_bytes": capacity - free - torch.cuda.memory_reserved() + reserved,
    }


if __name__ == "__main__":
    device, *names = (word for word in sys.argv[1:] if word != "--measure")
    if "--measure" in sys.argv:
        print(json.dumps([{**measure(device, name), "torch": torch.__version__} for name in names]))
    elif len(names) > 1:
        run_each(names, functools.partial(train, device))
    else:
        train(device, *names)
