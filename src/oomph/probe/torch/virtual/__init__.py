"""A GPU that exists only in the ledger. docs/plan.md says how it works."""

import re
from typing import Any, Callable, List

from ...dry.session import DryRun
from . import library_usage
from .addons import Addons

_OLDEST = (2, 1)


def attach(run: DryRun) -> None:
    for_keras: List[Callable[[Any], None]] = []
    addons = Addons(run)

    def on_import(torch: Any) -> None:
        run.facts["framework"] = f"torch {torch.__version__}"
        if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < _OLDEST:
            run.refuse(
                f"a dry run needs PyTorch 2.1 or later, and this job has {torch.__version__}. It needs no GPU, so "
                "make another environment with the CPU build of a newer PyTorch and the job's other packages, and "
                "plan there. oomph run works with this version"
            )
        try:
            from .install import install

            for_keras.append(install(run, addons))
        except Exception as error:
            run.refuse(f"oomph's virtual device does not work with this PyTorch ({type(error).__name__}: {error})")

    library_usage.attach(run.usage)
    run.hooks.after_import("torch", "PyTorch", on_import)
    # Asked for now, since Keras is only half imported when it imports PyTorch.
    run.hooks.after_import("keras", "Keras", lambda keras: [follow(keras) for follow in for_keras])
