"""A session that keeps pretrained weights twice, under a cap."""

from msgspec.structs import replace

from oomph.doctor.advice import proposals
from oomph.model.units import MIB
from tests.doctor.stored import stored

EVIDENCE = stored("pretrained")


def offered(evidence):
    return {ladder[0].slug: ladder[0] for ladder in proposals(evidence)}


def test_an_assignment_becomes_a_load_and_saves_one_copy():
    proposal = offered(EVIDENCE)["feed-weights"]
    (text,) = proposal.edit.files.values()
    assert '    weights.load(np.zeros((8192, 8192), "float32"), session)\n' in text.contents
    assert (proposal.saves_bytes, proposal.results) == (256 * MIB, "same")


def test_a_cap_is_lifted_even_if_the_whole_card_is_not_enough():
    memory = replace(EVIDENCE.memory, room_without_cap=EVIDENCE.memory.peak.bytes - MIB)
    assert offered(replace(EVIDENCE, memory=memory))["raise-cap"].edit
