"""`--fix` applies a repair only where the source shows that no result changes. The rest are suggestions."""

import os
from pathlib import Path

import pytest

from tests.check.scripts import report, run

STEP = "    loss = model(x)\n    loss.backward()\n"
TOTAL = "total = 0\nfor x in loader:\n" + STEP + "    total += loss\n"
LIST = "kept = []\nfor x in loader:\n" + STEP + "    kept.append(loss)\n"
DETACHING = {
    "safe: a number": TOTAL + "print(total.item() / 3)",
    "safe: formatted": TOTAL + "mean = total / 3\nprint(f'{mean:.3f}', '%d %f' % (1, mean))",
    "safe: a list": LIST + "print(float(torch.stack(kept).mean()), len(kept))",
    "safe: before backward": "total = 0\nfor x in loader:\n    loss = model(x)\n    total += loss\n    loss.backward()",
    "may be an integer": TOTAL.replace(
        STEP, "    loss = 0\n    for y in x:\n        loss = loss + model(y)\n    if len(x):\n        loss.backward()\n"
    ),
    "replaced on failure": TOTAL.replace("    total +=", "    if bad(loss):\n        loss = 0\n    total +="),
    "backward may have failed": TOTAL.replace(
        "    loss.backward()", "    try:\n        loss.backward()\n    except Exception:\n        pass"
    ),
    "rebound by a call": "def skip():\n    global loss\n    loss = 0\n" + TOTAL,
    "its history is printed": TOTAL + "print(total)",
    "given to unknown code": LIST + "finish(kept)",
    "under another name": LIST + "other = kept\nfinish(other[0])",
    "another's list": LIST.replace("kept = []", "kept = shared()"),
    "an attribute": TOTAL.replace("total", "log.total"),
}

GRAPH = "y = tf.nn.relu(tf.placeholder(tf.float32))\n"
LOOP = "sess = tf.Session()\nfor step in range(100):\n"
MEAN = "    print(sess.run(tf.reduce_mean(y), feed))\n"
FED = "    batch = load().astype(np.float32)\n{}    sess.run(tf.square(batch))\n"
HOISTING = {
    "safe: a tensor": GRAPH + LOOP + MEAN,
    "safe: now and then": GRAPH + LOOP + "    if step % 10 == 0:\n    " + MEAN,
    "safe: an array of known type": LOOP + FED.format(""),
    "safe: seeded": "tf.set_random_seed(0)\n" + GRAPH + LOOP + MEAN,
    "an attribute": (GRAPH + LOOP + "    net.grow()\n" + MEAN).replace("y =", "net.y =").replace("(y)", "(net.y)"),
    "rebound by a call": "def grow():\n    global y\n    y = y * 10\n" + GRAPH + LOOP + "    grow()\n" + MEAN,
    "rebound through globals": GRAPH + LOOP + "    globals().update(grown())\n" + MEAN,
    "may not exist": "if wide:\n    " + GRAPH + LOOP + MEAN,
    "guarded": GRAPH + LOOP + "    if has_classes:\n    " + MEAN,
    "a list that grows": "y = tf.unstack(tf.placeholder(tf.float32))\n" + LOOP + "    grow(y)\n" + MEAN,
    "the type may change": LOOP + FED.format("    if wide:\n        batch = batch * scale\n"),
    "a dtype of unknown meaning": LOOP + FED.format("").replace("load().astype(np.float32)", "load(dtype='uint8')"),
    "later seeds would move": "tf.set_random_seed(0)\n" + GRAPH + LOOP + MEAN + "sess.run(tf.random_normal([2]))",
}
CASES = {f"detach, {name}": f"import torch\n{code}\n" for name, code in DETACHING.items()}
CASES.update({f"hoist, {name}": f"import numpy as np, tensorflow as tf\n{code}\n" for name, code in HOISTING.items()})


@pytest.mark.parametrize("name", CASES)
def test_only_what_is_shown_to_be_safe_is_applied(name):
    Path("a.py").write_text(CASES[name])
    answer = report("a.py", "--fix")
    if "safe:" in name:
        assert len(answer["check"]["fixed"]) == 1 and not answer["findings"]
    else:
        assert Path("a.py").read_text() == CASES[name]
        assert [finding["fix"]["keeps_behaviour"] for finding in answer["findings"]] == [False]


def test_the_rest_is_printed_as_a_suggestion():
    Path("a.py").write_text(CASES["detach, may be an integer"])
    Path("b.py").write_text(CASES["hoist, guarded"])
    text = run(".", "--fix").stdout
    for words in ("not shown to be safe", "total += loss.detach()", "reduce_mean_op = tf.reduce_mean(y)"):
        assert words in text


def test_a_file_that_is_saved_meanwhile_is_not_replaced(monkeypatch):
    Path("a.py").write_text(CASES["detach, safe: a number"])
    monkeypatch.setattr(os, "fsync", lambda _: Path("a.py").write_text("newer = 1"))
    assert "changed while" in report("a.py", "--fix")["notes"][0]
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"a.py": "newer = 1"}
