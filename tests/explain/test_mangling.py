"""However a log was pasted or saved, the answer is the same."""

import gzip
import html
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.log_accuracy import explain_text
from oomph.doctor.failures import explain
from oomph.logs import read_log
from oomph.logs.text import parse_size
from oomph.model.errors import OomphError
from oomph.model.units import format_bytes
from oomph.report import FORMATS, render
from tests.explain.test_wordings import WORDINGS
from tests.support import CASES, case_log, slugs

LOGS = [case["log"] for case in CASES]
UNWRAPPED = [case["log"] for case in CASES if "wrapped" not in case["pasted"]]


def gist(report):
    failure = report["failure"]
    return failure["kind"], failure["fatal"], failure["facts"], slugs(report)[0]


def each_line(change):
    return lambda log: "\n".join(map(change, log.split("\n")))


def wrapped(width):
    return each_line(lambda line: "\n".join(line[i : i + width] for i in range(0, len(line), width)))


MANGLINGS = {
    "collapsed": lambda log: " ".join(log.split()),
    "underscores eaten": lambda log: log.replace("_", ""),
    "underscores escaped": lambda log: log.replace("_", "\\_"),
    "quoted twice": each_line(lambda line: f"> > {line}"),
    "coloured": each_line(lambda line: re.sub(r"(\d+)", "\x1b[1;36m\\1\x1b[0m", line) if "\x1b" not in line else line),
    "escape lost": lambda log: log.replace("\x1b", ""),
    "timestamps": each_line(lambda line: f"2024-05-06T07:08:09.123456789Z {line}"),
    "slurm labels": each_line(lambda line: f" 3: {line}"),
    "ray": each_line(lambda line: f"(Worker pid=4242) {line}"),
    "json": lambda log: json.dumps({"error": log}),
    "json twice": lambda log: json.dumps(json.dumps({"error": log})),
    "docker": each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "html": lambda log: html.escape(log).replace("\n", "<br>"),
    "no-break spaces": lambda log: log.replace(" ", "\xa0"),
    "chat": lambda log: f"Hello, I have 2 GPUs and get this:\n```\n{log}\n```\nWhich parameter should I change?",
}


@pytest.mark.parametrize("name", MANGLINGS)
def test_mangling(name):
    for log in UNWRAPPED:
        assert gist(explain_text(MANGLINGS[name](log))) == gist(explain_text(log)), log


@settings(max_examples=300)
@given(st.sampled_from([log for log in UNWRAPPED if "\x1b" not in log]), st.integers(50, 160), st.booleans())
def test_wrapping_at_any_column(log, width, quoted):
    mangled = wrapped(width)(log)
    assert gist(explain_text(MANGLINGS["quoted twice"](mangled) if quoted else mangled)) == gist(explain_text(log))


def explain_bytes(data):
    return json.loads(render(explain([read_log(io.BytesIO(data), "log")]), "json"))


def notebook(log):
    error = {"output_type": "error", "ename": "E", "evalue": "", "traceback": log.split("\n")}
    cells = [{"source": ["print('Killed')"], "outputs": [{"output_type": "stream", "text": ["hello\n"]}, error]}]
    return json.dumps({"cells": cells, "nbformat": 4}).encode()


@pytest.mark.parametrize(
    "save",
    [
        *(lambda log, e=e: log.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        lambda log: log.replace("\n", "\r\n").encode("utf-16"),
        lambda log: ("caf\xe9\n" + log).encode("cp1252"),
        lambda log: b"\0" * 5000 + log.encode(),
        lambda log: gzip.compress(log.encode("utf-16")),
        lambda log: gzip.compress(log[:99].encode()) + gzip.compress(log[99:].encode()),
        notebook,
    ],
)
def test_saving(save):
    log = case_log("tf-eval")
    assert explain_bytes(save(log)) == explain_text(log)


def test_a_cut_gzip_file_is_read_up_to_the_break():
    report = explain_bytes(gzip.compress(case_log("xla-4").encode())[:-6])
    assert slugs(report)[0] == "oversized-tensor"
    assert "only the part before the break" in report["notes"][0]


@settings(max_examples=25)
@given(st.sampled_from(LOGS), st.integers(0, 40_000), st.integers(0, 40_000))
def test_a_failure_is_found_anywhere_in_a_long_log(log, before, after):
    filler = "all is well in this line\n"
    long = filler * before + "x" * (before % 97) + "\n" + log + "\n" + filler * after
    assert gist(explain_text(long)) == gist(explain_text(log))


@settings(max_examples=400)
@given(st.data())
def test_no_damage_to_a_log_causes_a_crash(data):
    sources = st.sampled_from(LOGS + [wording.values[0] for wording in WORDINGS])
    log = data.draw(sources) + data.draw(st.text(max_size=5)) + data.draw(sources)
    figure = st.sampled_from(["0", "1", "9" * 19, "9" * 5000, "1.2.3", "1,1", "-1", "1e99", "\u0663", "\u00b2"])
    parts = re.split(r"(\d+(?:\.\d+)?)", log)
    for index in data.draw(st.lists(st.integers(0, len(parts) - 1), max_size=8)):
        parts[index] = data.draw(figure)
    start, length = data.draw(st.integers(0, 300)), data.draw(st.integers(1, 9000))
    try:
        observation = read_log(io.BytesIO("".join(parts)[start : start + length].encode()), "log")
    except OomphError:
        return
    assert all(render(explain([observation]), format) for format in FORMATS)


@given(st.integers(0, 1 << 62))
def test_a_printed_size_reads_back(size):
    assert parse_size(format_bytes(size).replace(" ", "").lower()) == pytest.approx(size, rel=0.05)
