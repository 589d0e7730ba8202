"""An edit as a patch that really applies, and as a command that can be read back."""

import codecs
import shlex
import shutil
import subprocess

import pytest

from oomph.model.command import Command
from oomph.model.edit import Edit, Splice, read_text
from oomph.model.patches import UnpatchableError, patch_of

SECRET = b'password = "hunter2-Xk29fj"'


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "job").mkdir()
    monkeypatch.chdir(tmp_path / "job")


def halving(path):
    text = read_text(str(path))
    start = text.contents.index("64")
    return Edit((Splice(text, start, start + 2, "32"),))


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.parametrize("name", ["train.py", "my job/é train.py", 'a"b.py'])
@pytest.mark.parametrize(
    "data",
    [
        b"a = 1\nbs = 64\nb = 2\n",
        b"a = 1\r\nbs = 64\r\nb = 2\r\n",
        codecs.BOM_UTF8 + b"bs = 64\r\nb = 2",
        b"a = 1\r\nbs = 64",
        b"a = 1\rbs = 64\r",
        b"a = '\x0c'\n\tbs = 64  # \xc3\xa9\n\n",
        b"a = 1\n# caf\xe9\nbs = 64\nb = 2\n",
        b"a = 1\nbs = 64\n" + SECRET + b"\nb = 2\n",
        SECRET + b"\nbs = 64\nb = 2\nc = 3\n",
    ],
)
def test_patch_makes_exactly_the_edit(tmp_path, name, data):
    path = tmp_path / "job" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    patch = patch_of(halving(path))
    assert "hunter2" not in patch
    subprocess.run(["patch", "-p1"], input=patch.encode(), check=True, capture_output=True)
    assert path.read_bytes() == data.replace(b"64", b"32")


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("outside.py", b"bs = 64\n", "outside the job's folder"),
        ("job/site-packages/a.py", b"bs = 64\n", "part of an installed package"),
        ("job/a.json", '{"bs": 64}'.encode("utf-16"), "UTF-16"),
        ("job/a.py", b"bs = 64  # caf\xe9\n", "not UTF-8"),
        ("job/a.py", b"bs = 64; " + SECRET + b"\n", "holds a secret"),
    ],
)
def test_what_no_patch_can_carry_says_why(tmp_path, name, data, why):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UnpatchableError, match=why):
        patch_of(halving(tmp_path / name))


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("python a.py", "env A=1 oomph run --apply split=2 -- python a.py"),
        ("env B=0 A=0 python a.py C=1", "env B=0 A=1 oomph run --apply split=2 -- python a.py C=1"),
        ("env -u B python a.py", "env A=1 oomph run --apply split=2 -- env -u B python a.py"),
        (
            "bin/oomph run --apply=split=8 --record r --apply keep python a.py -- x",
            "env A=1 bin/oomph run --record r --apply keep --apply split=2 -- python a.py -- x",
        ),
    ],
)
def test_an_edit_joins_what_a_command_has_already(given, wanted):
    command = Edit(variables=(("A", "1"),), remedies=(("split", "2"),)).command(tuple(shlex.split(given)))
    assert shlex.join(command) == wanted
    assert Command.read(command).words == command
