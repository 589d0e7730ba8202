"""The patch that `run` gives for kept history. A line that ends in `# grows` is the one that the census named."""

import textwrap

import pytest

from oomph.model.site import Site
from oomph.stacks.detaching import detached

STEP = """
total, kept = 0, []
for x, y in loader:
    out = model(x)
    loss = criterion(out, y)
    {backward}
    optimizer.step()
    {line}  # grows
"""
METER = """
class Meter:
    def update(self, value, n=1):
        self.sum += value * n  # grows
"""


def repaired(folder, source, holder, newline="\n", **others):
    """The lines that the patch adds, or None if there is no patch."""
    source = textwrap.dedent(source)
    (folder / "job.py").write_text(source, newline=newline)
    for name, text in others.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))
    number, line = next((n, line) for n, line in enumerate(source.split("\n"), 1) if line.endswith("# grows"))
    site = Site(str(folder / "job.py"), number, code=line.strip())
    edit = detached(site, holder, [str(path) for path in folder.glob("*.py")])
    if edit is None:
        return None
    return [
        line.partition("#")[0].strip()
        for before, after in edit.files.items()
        for line in after.contents.splitlines()
        if line not in before.contents.splitlines()
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "backward", ["loss.backward()", "(loss / 4).backward()", "scaler.scale(loss).backward()", "engine.backward(loss)"]
)
@pytest.mark.parametrize(
    ("line", "holder", "after"),
    [
        ("total += loss", "total", "total += loss.detach()"),
        ("total += loss * x.size(0)", "total", "total += loss.detach() * x.size(0)"),
        ("total = 0.9 * total + 0.1 * loss", "total", "total = 0.9 * total + 0.1 * loss.detach()"),
        ("kept.append(loss.cpu())", "kept", "kept.append(loss.detach().cpu())"),
        ("kept.append(('é', loss))", "kept", "kept.append(('é', loss.detach()))"),
        ("total += (out - y).abs().mean() * 2", "total", "total += ((out - y).abs().mean() * 2).detach()"),
    ],
)
def test_what_is_added_is_detached(tmp_path, backward, line, holder, after, newline):
    assert repaired(tmp_path, STEP.format(backward=backward, line=line), holder, newline) == [after]


@pytest.mark.parametrize(
    ("backward", "line", "holder"),
    [
        ("loss.backward(retain_graph=True)", "total += loss", "total"),
        ("total.backward()", "total += loss", "total"),
        ("(loss + total).backward()", "total += out.abs().mean()", "total"),
        ("mean = torch.stack(kept).mean(); mean.backward()", "kept.append(loss)", "kept"),
        ("loss = torch.stack(kept).mean(); loss.backward()", "kept.append(loss)", "kept"),
        ("loss.backward(); loss = loss.item()", "kept.append((loss, out))", "kept"),
        ("loss.backward()", "kept.append(out)", "kept"),  # it may be a tuple
        ("loss.backward()", "kept += parts", "kept"),  # and this a list
        ("loss.backward()", "kept.append((loss.item(), out))", "kept"),
    ],
)
def test_no_patch_where_it_could_change_a_gradient_or_is_no_tensor(tmp_path, backward, line, holder):
    assert repaired(tmp_path, STEP.format(backward=backward, line=line), holder) is None


def test_a_meter_is_repaired_where_it_is_given_the_loss(tmp_path):
    caller = """
    def train():
        loss.backward()
        times.update(seconds)
        losses.update(loss, len(x))
        shown.update(loss.item())
    """
    assert repaired(tmp_path, METER, "Meter.sum", main=caller) == ["losses.update(loss.detach(), len(x))"]


def test_no_patch_for_a_total_that_a_caller_differentiates(tmp_path):
    source = """
    def epoch():
        total = 0
        for x in loader:
            total += model(x).mean()  # grows
        return total
    epoch().backward()
    """
    assert repaired(tmp_path, source, "total") is None


def test_a_total_that_is_returned_to_be_printed_is_repaired(tmp_path):
    source = """
    def epoch():
        total = 0
        for x in loader:
            loss = model(x).sum()
            loss.backward()
            total += loss  # grows
        return total / len(loader)
    loss = epoch()
    """
    assert repaired(tmp_path, source, "total") == ["total += loss.detach()"]


@pytest.mark.parametrize(("name", "after"), [("loss", ["self.kept.append(loss.detach())"]), ("output", None)])
def test_what_a_training_step_returns_may_be_a_dict(tmp_path, name, after):
    source = f"""
    def training_step(self, batch):
        {name} = self.shared_step(batch)
        self.kept.append({name})  # grows
        return {name}
    """
    assert repaired(tmp_path, source, "Model.kept") == after


def test_no_patch_for_a_file_that_has_changed_since_the_run(tmp_path):
    (tmp_path / "job.py").write_text("loss.backward()\nbest += loss\n")
    assert detached(Site(str(tmp_path / "job.py"), 2, code="total += loss"), "total", []) is None
