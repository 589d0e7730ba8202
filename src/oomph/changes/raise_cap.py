"""All of the card, for a job that limits itself."""

from collections.abc import Iterator

from msgspec.structs import replace

from oomph.changes.base import Change, Form
from oomph.clues.case import Case
from oomph.clues.request import large_weight
from oomph.model.knob import Setting
from oomph.model.units import format_bytes


class RaiseCap(Change):
    slug = "raise-cap"
    action = "Raise or remove the memory cap."
    results = "same"
    causes = {"memory-cap": 10, "model-state": 80, "activations": 5, "logits": 5, "capacity": 5}
    setting = Setting.MEMORY_CAP

    def applies(self, case: Case, cause: str) -> bool:
        if case.memory and case.memory.room_without_cap:  # even if the whole card is not enough
            return True
        if cause == "model-state":
            return case.is_on_card and large_weight(case) is not None
        return case.is_on_card and cause == "memory-cap"

    def forms(self, case: Case) -> Iterator[Form]:
        facts, memory = case.facts, case.memory
        if memory and memory.room_without_cap:
            gain = memory.room_without_cap - (memory.room or 0)
            lifted = replace(memory, room=memory.room_without_cap, safe_room=(memory.safe_room or 0) + gain)
            yield Form(None, f"That gives it {format_bytes(gain)} more.", lifted, min(gain, memory.peak.bytes))
        elif facts.allowed_bytes and facts.capacity_bytes:
            gain = min(facts.capacity_bytes - facts.allowed_bytes, facts.free_bytes or facts.capacity_bytes)
            yield Form(None, f"That gives it at most {format_bytes(gain)} more.", saves_bytes=gain)
        else:
            yield Form(None, "That applies only if your code sets a memory fraction or a limit.")
