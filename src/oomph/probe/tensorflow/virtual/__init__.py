"""TensorFlow on a GPU that exists only in the ledger. docs/plan-tensorflow.md says how it works."""

import re
from typing import Any

from ...dry.session import DryRun

_OLDEST = (1, 14)


def attach(run: DryRun) -> None:
    def on_import(tensorflow: Any) -> None:
        version = getattr(tensorflow, "__version__", None)
        if version is None:
            return  # a library's stand-in for the package
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
            run.refuse(f"a dry run needs TensorFlow 1.14 or later, and this job has {version}")
        try:
            from .install import install

            install(run, version)
        except Exception as error:
            run.refuse(f"oomph's virtual device does not work with this TensorFlow ({type(error).__name__}: {error})")

    run.hooks.after_import("tensorflow", "TensorFlow", on_import)
