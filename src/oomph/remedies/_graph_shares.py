"""Works out from a TensorFlow graph how much of the whole batch's loss each piece's loss is."""

from typing import Any, Callable, Dict, List, Optional, Sequence

import numpy as np

from ._graphs import operations_behind, scalar_of
from ._pieces import NotPerRowError, Shares, added_shares, divided_shares, mean_shares
from ._rows import RowProof

_LINEAR = ("Add", "AddV2", "AddN", "Sub", "Neg", "Identity", "Cast", "Pack", "CheckNumerics")
_LINEAR_IN_FIRST = ("Sum", "Mean", "Reshape", "Squeeze", "ExpandDims", "StridedSlice")
_DIVISIONS = ("RealDiv", "Div", "DivNoNan")


class LossShares:
    """`value_in(tensor, number)` computes a tensor for that piece, or with None for the whole batch."""

    def __init__(self, proof: RowProof, sizes: Sequence[int], value_in: Callable[[Any, Optional[int]], Any]) -> None:
        self._proof, self._sizes, self._value_in = proof, sizes, value_in
        self._known: Dict[str, Optional[Shares]] = {}

    def of_loss(self, loss: Any) -> Shares:
        return self._of(loss) or mean_shares(self._sizes)

    def _of(self, tensor: Any) -> Optional[Shares]:
        """None for what no row affects."""
        if tensor.name not in self._known:
            self._known[tensor.name] = None if self._proof.is_fixed(tensor) else self._work_out(tensor)
        return self._known[tensor.name]

    def _work_out(self, tensor: Any) -> Shares:
        op, end = tensor.op, self._proof.gathered.get(tensor.name)
        inputs: List[Any] = list(op.inputs)
        if end == "Mean":
            return mean_shares(self._sizes)
        if end in ("Sum", "L2Loss"):
            return [1.0] * len(self._sizes)
        varying = [given for given in inputs if not self._proof.is_fixed(given)]
        if end is None and varying and tensor.dtype.is_floating:
            if op.type in _LINEAR:
                return added_shares([self._of(given) for given in inputs if scalar_of(given, {}) != 0])
            is_first = varying[0] is inputs[0]
            is_scaled = op.type == "Mul" or (is_first and op.type in (*_LINEAR_IN_FIRST, *_DIVISIONS))
            if len(varying) == 1 and is_scaled:
                return self.of_loss(varying[0])
            if op.type in _DIVISIONS and is_first and not _reads_weights(inputs[1]):
                return self._divided(*inputs)
        raise NotPerRowError(f"at {op.name} ({op.type}), the loss stops being a sum or a mean over rows")

    def _divided(self, dividend: Any, divisor: Any) -> Shares:
        whole = self._value_in(divisor, None)
        if np.size(whole) != 1:
            raise NotPerRowError(f"the loss divides by {divisor.name}, which is more than one count")
        parts = [float(np.sum(self._value_in(divisor, number))) for number in range(len(self._sizes))]
        if any(not part and np.any(self._value_in(dividend, number)) for number, part in enumerate(parts)):
            raise NotPerRowError("in one piece the loss divides by zero (give its divisor a minimum of 1)")
        return divided_shares(self.of_loss(dividend), parts, float(np.sum(whole)))


def _reads_weights(tensor: Any) -> bool:
    """For its value. The size of a layer's output has no gradient."""
    sizes = {op.outputs[0].name for op in operations_behind([tensor], ()) if op.type in ("Shape", "Size", "Rank")}
    return any(op.op_def.is_stateful and op.type != "Assert" for op in operations_behind([tensor], sizes))
