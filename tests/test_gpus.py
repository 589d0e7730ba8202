import json

import pytest

from oomph.catalog import gpus
from oomph.catalog.gpus import GPUS, find_gpu
from oomph.model.errors import OomphError
from oomph.model.units import parse_size
from tests.support import GIB, MIB, oomph


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("t4", "T4 16GB"),
        ("Tesla T4", "T4 16GB"),
        ("RTX 3060", "RTX 3060 12GB"),
        ("3060ti", "RTX 3060 Ti 8GB"),
        ("gtx 950m", "GTX 950M 2GB"),
        ("a100", "A100 40GB"),
        ("a100-80gb", "A100 80GB"),
        ("a100_80G", "A100 80GB"),
        ("NVIDIA A100-SXM4-80GB", "A100 80GB"),
        ("NVIDIA H100 80GB HBM3", "H100 80GB"),
        ("Tesla V100-PCIE-32GB", "V100 32GB"),
        ("a10", "A10 24GB"),
        ("a10g", "A10G 24GB"),
        ("a6000", "RTX A6000 48GB"),
        ("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada 48GB"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "RTX 4090 Laptop 16GB"),
        ("4050", "RTX 4050 Laptop 6GB"),
    ],
)
def test_names_are_forgiving(typed, meant):
    assert find_gpu(typed).name == meant


def test_every_card_is_found_by_its_own_name():
    assert [find_gpu(card.name) for card in GPUS] == list(GPUS)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("rtx 3091", "RTX 3090"), ("a100 64gb", "A100 40GB or A100 80GB"), ("h10", "H100"), ("", "--memory")],
)
def test_a_wrong_name_gets_suggestions(typed, offered):
    with pytest.raises(OomphError) as raised:
        find_gpu(typed)
    assert offered in raised.value.hint


def test_the_rule_for_unseen_cards_errs_low_on_every_seen_one():
    for name, capability, kind, mib in gpus._SEEN:
        assert 0.88 * mib * MIB < gpus._derived(name, capability, kind).memory_bytes < mib * MIB, name


@pytest.mark.parametrize(
    ("text", "size"),
    [("8GiB", 8 * GIB), ("11.3GB", 11_300_000_000), ("4096", 4096), (" 512 mib ", 512 * MIB), ("1.5g", 3 * GIB // 2)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "GiB", "-1GB", "0", "8.5", "8 gigs", "nan", "1,5GB", "9" * 5000])
def test_what_is_no_size_is_refused(text):
    with pytest.raises(OomphError, match="is not a size"):
        parse_size(text)


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_the_list_shows_sizes_and_sources(format):
    done = oomph("gpus", "--format", format)
    assert done.returncode == 0
    assert all(card.name in done.stdout for card in GPUS)
    assert all(part in done.stdout for part in ("14.56 GiB", "seen: ", "derived, errs low"))


def test_the_list_as_json_can_be_narrowed():
    report = json.loads(oomph("gpus", "a100", "--format", "json").stdout)
    assert (report["schema"], report["command"], report["verdict"]) == (1, "gpus", "ok")
    assert [(card["name"], card["memory_bytes"], card["capability"]) for card in report["gpus"]] == [
        ("A100 40GB", 40320 * MIB, [8, 0]),
        ("A100 80GB", 81038 * MIB, [8, 0]),
    ]


def test_an_unknown_name_is_wrong_usage():
    done = oomph("gpus", "rtx", "3091")
    assert done.returncode == 2
    assert "Did you mean" in done.stderr
