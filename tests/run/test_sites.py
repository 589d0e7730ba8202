"""Which files are the user's own."""

import os
import tempfile

from oomph.probe.core.sites import is_users


def test_code_that_a_library_writes_to_the_temporary_folder_is_not_the_users(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    generated, own, beneath = tmp_path / "layer_x1.py", tmp_path / "train.py", tmp_path / "project" / "model.py"
    beneath.parent.mkdir()
    for path in (generated, own, beneath):
        path.touch()
    os.utime(own, (0, 0))
    assert [is_users(str(path)) for path in (generated, own, beneath)] == [False, True, True]
