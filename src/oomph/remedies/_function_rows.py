"""Proves that an eager TensorFlow call can be made a few rows at a time, from the graph that tracing it gives."""

from typing import Any, Callable, Dict, Optional, Sequence

import numpy as np
import tensorflow as tf

from ._graph_shares import LossShares
from ._nests import leaves_of, map_leaves
from ._pieces import NotPerRowError, Shares, length_of
from ._rows import RowProof, row_pieces


class FunctionProof:
    def __init__(
        self,
        function: Callable[..., Any],
        batch: Any,
        sizes: Sequence[int],
        is_training: bool = False,
        allow_batch_norm: bool = False,
    ) -> None:
        self._sizes, self._options = sizes, (is_training, allow_batch_norm, False)
        arrays = [np.asarray(leaf) for leaf in leaves_of(batch) if length_of(leaf)]
        self._outputs: Any = []

        def traced(*tensors: Any) -> None:
            remaining = iter(tensors)
            given = map_leaves(lambda leaf: next(remaining) if length_of(leaf) else leaf, batch)
            output = getattr(function, "python_function", function)(*given)
            self._outputs = [leaf for leaf in leaves_of(output) if leaf is not None]

        # Unlike tf.function, this puts no order on the operations, so a part of the graph can be run by itself.
        specs = [tf.TensorSpec((None, *array.shape[1:]), array.dtype) for array in arrays]
        self._wrapped = tf.compat.v1.wrap_function(traced, specs)
        self._graph = self._wrapped.graph
        self._values = {tensor.name: array for tensor, array in zip(self._graph.inputs, arrays)}
        self._proof = self._proof_of(self._outputs)

    def require_rows(self) -> None:
        if not all(map(self._proof.has_rows, self._outputs)):
            raise NotPerRowError("not every output has one row for each row of the input")

    def shares(self) -> Shares:
        pieces = [fed for _, fed in row_pieces(self._values, list(self._values), sum(self._sizes), self._sizes[0])]

        def value_in(tensor: Any, number: Optional[int]) -> Any:
            if number is None:
                return self._proof_of(tensor).run(self._run, tensor, self._values, self._sizes[0])
            return self._run(tensor, pieces[number])

        (loss,) = self._outputs
        return LossShares(self._proof, self._sizes, value_in).of_loss(loss)

    def _proof_of(self, fetches: Any) -> RowProof:
        return RowProof(self._graph, fetches, self._values, list(self._values), *self._options)

    def _run(self, fetches: Any, fed: Dict[str, Any]) -> Any:
        """As a session would."""
        feeds = [self._graph.get_tensor_by_name(name) for name in fed]
        part = self._wrapped.prune(feeds, map_leaves(self._graph.as_graph_element, fetches))
        return map_leaves(np.asarray, part(*(tf.constant(fed[feed.name], feed.dtype) for feed in feeds)))
