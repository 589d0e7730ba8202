import json

MODEL = """import torch
from torch import nn
model = nn.Sequential(nn.Linear(256, 8192), nn.ReLU(), nn.Linear(8192, 10)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)"""


def save(path, *cells, as_lists=True):
    """A cell that starts with `# ` is Markdown."""
    listing = [
        {
            "cell_type": "markdown" if code.startswith("# ") else "code",
            "execution_count": None,
            "outputs": [{"output_type": "stream", "name": "stdout", "text": ["kept é\n"]}],
            "source": code.splitlines(keepends=True) if as_lists else code,
        }
        for code in cells
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"cells": listing, "nbformat": 4}, indent=1, ensure_ascii=False), encoding="utf-8")
    return path


def cells_of(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]]
