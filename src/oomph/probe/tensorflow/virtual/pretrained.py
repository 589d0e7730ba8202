"""Pretrained weights that a job bakes into its graph. No dry run reads them, and they are slow to copy."""

from typing import Any

from ...dry.session import DryRun
from . import compat
from .compat import numpy

_LEAST_BYTES = 4 << 20
_MOST_IN_ALL = 1 << 30  # well short of the 2 GB at which a graph cannot be written
_LEFT_OUT = "_oomph_left_out"


def bytes_left_out_of(operation: Any) -> int:
    return int(getattr(operation, _LEFT_OUT, 0))


class Pretrained:
    """Puts a constant of the same shape, which stores one number, in place of each large array of weights."""

    def __init__(self, run: DryRun) -> None:
        self._ledger, self._bytes = run.ledger, 0
        compat.CONSTANT_INITIALIZER.__call__ = self._initializing(compat.CONSTANT_INITIALIZER.__call__)
        compat.STATE_OPERATIONS.assign = self._assigning(compat.STATE_OPERATIONS.assign)

    def _initializing(self, initialize: Any) -> Any:
        def call(own: Any, shape: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
            blank = self._blank(own.value, shape, dtype or getattr(own, "dtype", None))
            return initialize(own, shape, dtype, *args, **kwargs) if blank is None else blank

        return call

    def _assigning(self, assign: Any) -> Any:
        def call(ref: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
            blank = self._blank(value, getattr(value, "shape", None), getattr(ref, "dtype", None))
            return assign(ref, value if blank is None else blank, *args, **kwargs)

        return call

    def _blank(self, array: Any, shape: Any, dtype: Any) -> Any:
        """None for anything but large weights that are set before training."""
        if not isinstance(array, numpy.ndarray) or dtype is None or compat.context.executing_eagerly():
            return None
        dtype, shape = compat.dtypes.as_dtype(dtype).base_dtype, compat.TensorShape(shape)
        size = array.size * dtype.size if dtype.is_floating and shape.num_elements() == array.size else 0
        if size <= _LEAST_BYTES or self._bytes + size > _MOST_IN_ALL or self._ledger.steps:
            return None
        self._bytes += size
        blank = compat.constant_op.constant(0, dtype, shape.as_list())
        setattr(blank.op, _LEFT_OUT, size)
        return blank
