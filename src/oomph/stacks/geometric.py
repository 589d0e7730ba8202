"""PyTorch Geometric. A job with no loader passes its whole graph at once, so it has no batch to lower."""

from oomph.model.job import Job
from oomph.stacks.base import Stack

_SAMPLING = (
    "from torch_geometric.loader import NeighborLoader  # it needs pyg-lib or torch-sparse\n"
    "loader = NeighborLoader(data, num_neighbors=[15, 10], batch_size=1024, input_nodes=data.train_mask)\n"
    "# In each batch, only the first batch.batch_size nodes count for the loss."
)


def is_one_graph(job: Job) -> bool:
    return STACK.name in job.stacks and job.training.has_loader is False


STACK = Stack(
    name="geometric",
    is_used=lambda clues: "torch_geometric" in clues.apis,
    examples={"sample-neighbours": _SAMPLING},
)
