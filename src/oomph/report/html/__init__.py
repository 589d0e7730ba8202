"""A report as one page that needs no network. The charts are drawn here; the script only adds zoom and hover."""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files

from markupsafe import Markup

from oomph.masks import mask
from oomph.model.comparison import ComparisonReport
from oomph.model.data import DataReport
from oomph.model.fit import FitReport
from oomph.model.report import Report
from oomph.report.html import bars, gauge, history, icicle, prose
from oomph.report.html.markup import tag
from oomph.report.html.source import Excerpts
from oomph.report.outline import outline

_POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src 'unsafe-inline'"
_FRAME_STYLE = "width: 100%; height: 44rem; border: 1px solid #8884; border-radius: 6px; resize: vertical"


def to_html(report: Report) -> str:
    """In ASCII, so that no console's or mail program's encoding can spoil it."""
    sections = outline(report, verbose=True)
    lead, rest = prose.split([section for section in sections if not section.is_charted])
    figures = list(filter(None, _figures(report)))
    script = _asset("script.js")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=f"{_POLICY}; script-src 'sha256-{digest}'"),
        tag("link", rel="icon", href="data:,"),
        tag("title", sections[0].items[0].text),
        tag("style", _asset("style.css")),
    )
    main = tag(
        "main",
        prose.opening(report, lead, rest, has_figures=bool(figures)),
        *figures,
        prose.details(rest, is_headed=bool(figures)),
    )
    page = tag("html", head, tag("body", main, tag("script", script)), lang="en")
    return f"<!doctype html>\n{page}\n".encode("ascii", "xmlcharrefreplace").decode()


def to_frame(report: Report) -> str:
    """For a notebook. The sandbox keeps the page's style and script apart from the notebook's."""
    frame = Markup('<iframe title="oomph report" sandbox="allow-scripts" style="{}" srcdoc="{}"></iframe>')
    return str(frame.format(_FRAME_STYLE, to_html(mask(report))))


def _asset(name: str) -> Markup:
    return Markup(files(__name__).joinpath(name).read_text(encoding="ascii"))


def _figures(report: Report) -> Iterator[Markup | None]:
    if isinstance(report, FitReport):
        yield bars.knobs(report.fit)
    if isinstance(report, ComparisonReport):
        yield from bars.differences(report.comparison)
    if isinstance(report, DataReport):
        from oomph.report.html.thumbnails import thumbnails  # it loads Pillow

        yield thumbnails(report.findings)
        yield from bars.data_set(report.data)
    yield gauge.card(report)
    yield gauge.peak(report)
    yield history.charts(report.histories)
    excerpts = Excerpts(report)
    yield icicle.chart(report, excerpts)
    yield excerpts.listing()
    yield bars.processes(report)
