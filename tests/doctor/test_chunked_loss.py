import pytest

from tests.doctor.stored import stored
from tests.doctor.test_advice import remedies


def test_it_saves_most_of_the_logits_and_is_offered_only_for_them():
    evidence = stored("vocabulary")
    assert remedies(evidence)["chunked-loss"].saves_bytes == pytest.approx(evidence.memory.peak.bytes * 7 / 8, rel=0.02)
    assert "chunked-loss" not in remedies(stored("photograph"))
