"""A huge tensor is often an accident."""

from oomph.changes.base import Change


class CheckShape(Change):
    slug = "check-shape"
    action = (
        "Print the shapes going into this line. Broadcasting (N, 1) against (N,), or a Flatten of a "
        "large image, makes a huge result by accident."
    )
    results = "same"
    causes = {"oversized-tensor": 30}
