"""A report in each output format."""

from oomph.model.report import Report
from oomph.report.safe import masked

FORMATS = ("text", "json", "markdown", "html")


def render(
    report: Report,
    format: str,
    *,
    width: int = 100,
    colour: bool = False,
    blocks: bool = False,
    verbose: bool = False,
    folder: str = "",
    is_terminal: bool = False,
) -> str:
    """Text and Markdown fit a screen without `verbose`. Text names lines from `folder`. Renderers are imported late.

    Secrets are masked here, for every format. Only a command in text on a terminal keeps them, so that it can be run.
    """
    report = masked(report, keeps_commands=is_terminal and format == "text")
    if format == "json":
        from oomph.report.json import to_json

        return to_json(report)
    if format == "sarif":
        from oomph.report.sarif import to_sarif

        return to_sarif(report)
    if format == "html":
        from oomph.report.html import to_html

        return to_html(report)
    from oomph.report.outline import outline

    if format == "markdown":
        from oomph.report.markdown import to_markdown

        return to_markdown(outline(report, verbose))
    from oomph.report.text import to_text

    return to_text(outline(report, verbose), width, colour, blocks, folder)
