"""What was alive when a job ran out of memory, grouped for the report."""

from oomph.model.events import Alive
from oomph.model.parts import merged
from oomph.model.recording import ProcessStream
from oomph.model.report import ROLES, LineBytes, Part, Peak


def what_was_alive(stream: ProcessStream) -> Peak | None:
    alive = stream.last(Alive)
    if alive is None or not any(alive.roles.values()):
        return None
    lines = tuple(
        LineBytes(holder.site.file, holder.site.line, holder.bytes, holder.name)
        for holder in alive.holders
        if holder.site and holder.bytes * 100 >= sum(alive.roles.values())
    )
    by_role = {role: alive.roles.get(role, 0) for role in ROLES}
    total = sum(by_role.values())
    held = [Part(holder.bytes, (holder.name,), holder.site) for holder in alive.holders if holder.site]
    rest = total - sum(part.bytes for part in held)
    # Variables that share tensors add up to more than there is, and then cannot be drawn as its parts.
    return Peak(total, by_role, lines, parts=merged([*held, Part(rest)]) if held and rest >= 0 else ())
