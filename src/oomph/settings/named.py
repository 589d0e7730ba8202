"""Finds the knobs that `--vary` names."""

from collections.abc import Sequence

from msgspec.structs import replace

from oomph.model.errors import OomphError
from oomph.model.knob import Knob, Setting
from oomph.settings.names import own_words, words_of

_MOST_LISTED = 12


def knobs_named(knobs: Sequence[Knob], names: Sequence[str]) -> tuple[Knob, ...]:
    """A name may leave out its dashes, or its section. A side of an image brings the other only if both are named."""
    singles = [part for knob in knobs for part in (replace(knob, partner=None), knob.partner) if part]
    chosen = list(dict.fromkeys(_find(singles, name) for name in names))
    for knob in knobs:
        if knob.partner in chosen and (height := replace(knob, partner=None)) in chosen:
            chosen[chosen.index(height)] = knob
            chosen.remove(knob.partner)
    return tuple(chosen)


def _find(knobs: Sequence[Knob], name: str) -> Knob:
    wanted = words_of(name)
    found = [knob for knob in knobs if name == knob.name or name in knob.aliases]
    found = found or [knob for knob in knobs if wanted and words_of(knob.name) == wanted]
    found = found or [knob for knob in knobs if wanted and own_words(knob.name) == wanted]
    if found and found[0].value is None and found[0].setting in (None, Setting.WORK):
        raise OomphError(f"--vary {name}: it has no value to start from.", "Give it one in the command.")
    if found:
        return found[0]
    known = [knob.name for knob in knobs if knob.number and knob.setting is not Setting.WORK][:_MOST_LISTED]
    raise OomphError(
        f"--vary {name}: the job has no such setting with a whole number, a fraction or a switch.",
        f"It has: {', '.join(known)}." if known else "Give the flag and its value in the command.",
    )
