"""The sections of a data check: what the set is, then each fault with its files."""

from collections.abc import Iterator
from functools import partial

from oomph.model.data import DataReport, DataSet, FaultyFile, SizeCount
from oomph.model.units import format_bytes, format_shape, format_share
from oomph.model.words import counted, listed
from oomph.report.findings import advice, title
from oomph.report.sections import Item, Section

_BRIEF_FILES, _BRIEF_NAMES = 5, 12
_USUAL_LAYOUTS = (
    Item(
        "For segmentation or denoising, two folders with the same names in each:",
        code="images/0001.jpg\nmasks/0001.png",
    ),
    Item("For classification, a folder for each class:", code="cat/0001.jpg\ndog/0001.jpg"),
    Item(
        "Either can sit inside train/ and val/. Or give a list, with a line for each pair:",
        code="a/0001.jpg,b/0001.png",
    ),
)


def opening(report: DataReport, verbose: bool) -> Iterator[Section]:
    yield Section("title", "", (Item(report.summary, "measured"),))
    rows = _rows(report.data, verbose)
    yield Section("pairs", "", tuple(Item(text, label) for label, text in rows.items() if text))
    arrays = (Item(f"{_name(a.path, a.member)}: {format_shape(a.shape)} {a.dtype}") for a in report.data.arrays)
    yield Section("prose", "Arrays", tuple(arrays))


def _rows(data: DataSet, verbose: bool) -> dict[str, str]:
    some = partial(listed, most=None if verbose else _BRIEF_NAMES)
    sizes, splits = data.sizes, some(f"{count:,} {name}" for name, count in data.splits.items())
    spread = f"all {_size(sizes.median)}" if sizes else ""
    if sizes and sizes.distinct > 1:
        spread = f"{sizes.distinct:,} different, from {_size(sizes.smallest)} to {_size(sizes.largest)}; "
        spread += f"the median is {_size(sizes.median)}. A batch needs one size: resize, crop or pad."
    return {
        "Layout": data.description,
        "Examples": f"{data.examples:,}" + f" ({splits})" * bool(splits),
        "Classes": some(f"{name} ({count:,})" for name, count in data.classes.items()),
        "Labels": some(map(str, data.labels)),
        "Sizes": spread,
        "Largest": sizes.largest.example if sizes and sizes.distinct > 1 else "",
        "As float32": f"{format_bytes(data.float32_bytes)}, if all of it is decoded at once",
        "RAM": _against(data.float32_bytes, data.ram_bytes, "this machine's", "Read it from disk a batch at a time."),
        "GPU": _against(data.float32_bytes, data.gpu_bytes, f"the {data.gpu}'s", "Send it a batch at a time.")
        + " The model needs room too: oomph plan says how much."
        if data.gpu_bytes
        else "",
    }


def _size(size: SizeCount) -> str:
    return f"{size.width} x {size.height}"


def _against(needed: int, capacity: int, whose: str, otherwise: str) -> str:
    if needed > capacity:
        return f"That does not fit: it is {needed / capacity:,.1f} times {whose} {format_bytes(capacity)}. {otherwise}"
    return f"That is {format_share(needed, capacity)} of {whose} {format_bytes(capacity)}."


def findings(report: DataReport, verbose: bool) -> Iterator[Section]:
    for finding in report.findings:
        shown = finding.files if verbose else finding.files[:_BRIEF_FILES]
        hidden = len(finding.files) - len(shown)
        more = [Item(f"And {counted(hidden, 'other')}; -v lists them all.")] if hidden else []
        yield title(finding)
        yield Section(
            "prose", "", (*map(Item, finding.evidence), Item("Where:", code="\n".join(map(_line, shown))), *more)
        )
        yield from advice(finding, verbose)


def _name(path: str, member: str | None) -> str:
    return f"{path}[{member}]" if member else path


def _line(file: FaultyFile) -> str:
    return f"{_name(file.path, file.member)}: {file.detail}".replace("\n", " ")


def closing(report: DataReport, verbose: bool) -> Iterator[Section]:
    unread = report.data.unread
    if shown := unread if verbose else unread[:_BRIEF_FILES]:
        more = (
            [Item(f"And {counted(len(unread) - len(shown), 'other')}; -v lists them all.")] if shown != unread else []
        )
        yield Section(
            "prose",
            "Not read",
            (Item("These were not checked, in whole or in part:", code="\n".join(map(_line, shown))), *more),
        )
    is_unsure = report.data.layout == "images" or any(f.fault in ("no-target", "no-input") for f in report.findings)
    yield Section("prose", "The usual layouts", _USUAL_LAYOUTS if is_unsure or verbose else ())
