"""The functions of oomph.masks. Like the probe, it is loaded by path, since oomph is not installed here."""

import os
import sys
from importlib import util
from typing import Any, Callable


def _load(name: str) -> Any:
    package = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    spec = util.spec_from_file_location(name, os.path.join(package, "masks", "__init__.py"))
    assert spec and spec.loader
    module = sys.modules[name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_masks = _load("_oomph_masks")
mask: Callable[[Any], Any] = _masks.mask
mask_text: Callable[[str], str] = _masks.mask_text
