"""The card that is planned for when none is named. The driver is a stand-in, since a test machine has no GPU."""

from types import SimpleNamespace

import pynvml
import pytest

from oomph.launch import nvidia
from tests.support import GIB

CARDS = [("A100", "GPU-8932f937", 40 * GIB), ("T4", "GPU-8f2a11c0", 15 * GIB)]


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    answers = {
        "Init": lambda: None,
        "DeviceGetCount": CARDS.__len__,
        "DeviceGetHandleByIndex": CARDS.__getitem__,
        "DeviceGetHandleByPciBusId": {"0000:02:00.0": CARDS[1]}.get,
        "DeviceGetName": lambda card: card[0],
        "DeviceGetUUID": lambda card: card[1],
        "DeviceGetMemoryInfo": lambda card: SimpleNamespace(free=card[2]),
        "DeviceGetCudaComputeCapability": lambda card: (8, 0),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
    monkeypatch.setattr(nvidia, "_address_by_cuda", lambda: None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("visible", "gibibytes"),
    [(None, 40), ("1", 15), ("1,0", 15), ("GPU-8f", 15), ("GPU-8", None), ("", None), ("-1,0", None), ("2", None)],
)
def test_the_first_visible_card_is_used(monkeypatch, visible, gibibytes):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    card = nvidia.first_card()
    assert (card and card.memory_bytes // GIB) == gibibytes


def test_cuda_says_which_of_unlike_cards_comes_first(monkeypatch):
    monkeypatch.setattr(nvidia, "_address_by_cuda", lambda: "0000:02:00.0")
    assert nvidia.first_card().memory_bytes == 15 * GIB
