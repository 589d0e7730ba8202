"""Packages that need a GPU to be installed or to run. One is stood in for only once the job has failed without it.

A job that can do without one may need more memory when it does, so it must not be given one unasked.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from typing import Any, Iterator, Optional, Sequence

from ....dry.session import DryRun

# By the name that is imported, which is also that of our file: the distribution, and the version that it is said to be.
_PACKAGES = {"flash_attn": ("flash-attn", "2.8.3"), "xformers": ("xformers", "0.0.33")}
_OTHER_PACKAGES = ("flash_attn.cute",)  # FlashAttention 4


def stand_in_for(run: DryRun, names: Sequence[str]) -> None:
    for name in names:
        sys.meta_path.insert(0, _Finder(run, name))


def pass_for_a_cuda_build(run: DryRun) -> None:
    """Transformers 4 takes these packages to be unusable beside a CPU build of PyTorch."""
    version = sys.modules["torch"].version
    if run.settings.get("stand_ins") and not version.cuda and not version.hip:
        version.cuda = "12.8"


def note_stand_in(run: DryRun, package: str) -> None:
    run.note(
        "assumption",
        f"oomph stood in for {package} with PyTorch's own fused attention, which allocates alike. "
        "The real job needs it installed.",
    )


class _Finder:
    """Every module of the package has every name, and one with no stand-in ends the dry run if it is used."""

    def __init__(self, run: DryRun, package: str) -> None:
        self._run, self._package = run, package

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Optional[ModuleSpec]:
        is_ours = name.partition(".")[0] == self._package and name not in _OTHER_PACKAGES
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        importlib.import_module("torch")
        ours = importlib.import_module(f"{__package__}.{self._package}")

        def find(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            if name in ours.SUBMODULES:
                return importlib.import_module(f"{module.__name__}.{name}")
            return ours.NAMES.get(name) or self._unmodelled(f"{module.__name__}.{name}")

        module.__version__, module.__getattr__ = _PACKAGES[self._package][1], find
        note_stand_in(self._run, self._package)

    def _unmodelled(self, name: str) -> type:
        """A class, since that can be called, inherited from and tested for."""

        def abandon(*args: Any, **kwargs: Any) -> None:
            self._run.abandon(f"{name}, which needs a GPU and has no stand-in")

        return type(name.rpartition(".")[2], (), {"__init__": abandon, "apply": staticmethod(abandon)})

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """For `importlib.metadata`, where libraries look up the version."""
        name, version = _PACKAGES[self._package]
        texts = {"METADATA": f"Name: {name}\nVersion: {version}\n", "top_level.txt": self._package}
        if (getattr(context, "name", None) or name).lower().replace("_", "-") == name:
            base = importlib.import_module("importlib.metadata").Distribution
            methods = {"read_text": lambda found, file: texts.get(file), "locate_file": lambda found, path: path}
            yield type("Distribution", (base,), methods)()
