"""The answer to a cell's out-of-memory error, in a running notebook."""

from msgspec import Struct

from oomph.model.report import Report
from oomph.model.site import Site


class Held(Struct, frozen=True):
    name: str
    bytes: int  # what several variables share counts for one of them
    site: Site | None  # that last assigned it


class CellReport(Report, frozen=True, kw_only=True):
    variables: tuple[Held, ...]  # the largest first
    traceback_bytes: int  # that no variable holds
    is_on_device: bool  # else what is in RAM is counted too
