"""A memory doctor for deep-learning training."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oomph.api import assert_no_leak, watch

__version__ = "0.1.0"
__all__ = ["assert_no_leak", "watch"]


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext oomph`."""
    from oomph import kernel

    kernel.load(shell)


def unload_ipython_extension(shell: object) -> None:
    from oomph import kernel

    kernel.unload()


def __getattr__(name: str) -> object:
    """On first use, so that the command line does not pay for it."""
    if name in __all__:
        from oomph import api

        return getattr(api, name)
    raise AttributeError(f"module 'oomph' has no attribute {name!r}")
