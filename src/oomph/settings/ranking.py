"""Decides what each knob sets, and which is the likeliest for each setting, from its name and what the run showed."""

import re
from difflib import get_close_matches

from msgspec.structs import replace

from oomph.model.job import Training
from oomph.model.knob import Knob, Setting
from oomph.settings.names import BATCH, EVALUATION, NEGATION, SIZES, own_words, setting_of, words_of

_MOST_ENLARGEMENT = 4  # of a size, by padding or augmentation
_OTHER_SIDE = {"height": "width", "h": "w", "rows": "cols"}
_ENABLING = {"use", "do", "enable", "enabled", "with", "is", "apply", "active", "on", "random"}
_CUTTING = re.compile(r"crop|patch|til(?=e|ing)|resiz|rescal|trunc|window|chunk")
_SPELLINGS, _ALIKE = ("resize", "rescale", "truncate"), 0.9


def ranked(knobs: list[Knob], training: Training) -> tuple[Knob, ...]:
    """Where nothing else decides, the given order stands."""
    knobs = _with_partners([replace(knob, setting=setting_of(knob)) for knob in knobs])
    knobs = [_with_switch(_as_the_run_showed(knob, training), knobs, training) for knob in knobs]
    knobs = [replace(knob, setting=None) if _is_too_small(knob, training) else knob for knob in knobs]
    knobs = _with_unnamed_batch(knobs, training)
    knobs.sort(key=lambda knob: _rank(knob, training))
    # Other text is of no use, and may be a secret.
    kept = [knob for knob in knobs if knob.choices or not isinstance(knob.value, str) or _takes_a_word(knob)]
    return tuple(_with_value(knob, training) for knob in kept)


def _takes_a_word(knob: Knob) -> bool:
    return knob.setting in (Setting.PRECISION, Setting.WEIGHT_TYPE, Setting.OPTIMIZER)


def _seen(setting: Setting | None, training: Training) -> tuple[int, ...]:
    """The numbers that the run showed for a setting, the likeliest first."""
    shape = training.input_shape
    sides = shape[1:] if shape[:1] == (training.batch,) else shape
    if setting is Setting.IMAGE_SIZE:
        return tuple(sorted(sides, reverse=True))
    if setting is Setting.SEQUENCE_LENGTH:
        return sides
    numbers: dict[Setting | None, int | None] = {
        Setting.BATCH: training.batch,
        Setting.EVALUATION_BATCH: training.evaluation_batch,
        Setting.ACCUMULATION: training.passes_per_update,
    }
    return tuple(filter(None, [numbers.get(setting)]))


def _agrees(knob: Knob, training: Training) -> bool:
    if knob.setting is Setting.OPTIMIZER and isinstance(knob.value, str) and training.optimizer:
        return training.optimizer.lower() in knob.value.lower()
    return not knob.is_fraction and knob.number in _seen(knob.setting, training)


def _rank(knob: Knob, training: Training) -> tuple[bool, ...]:
    may_be_in_force = knob.value is None or knob.is_fraction or knob.switch is not None
    return (
        knob.setting in (None, Setting.WORK),
        not _agrees(knob, training),
        bool(_seen(knob.setting, training)) and not may_be_in_force,
        bool(knob.place.text.path),
        knob.setting is Setting.BATCH and not BATCH.search(words_of(knob.name)),
        bool(knob.place.lead),
        "min" in own_words(knob.name).split(),  # of a range, the top sets the peak
    )


def _with_partners(knobs: list[Knob]) -> list[Knob]:
    """A height takes the width that is set beside it."""
    numeric = [knob for knob in knobs if len(knob.numbers) == 1 and knob.numbers[0] > 0 and not knob.is_fraction]
    by_name = {(knob.place.text.path, knob.used_in, words_of(knob.name)): knob for knob in numeric}
    widths: dict[int, Knob] = {}
    for (path, used_in, words), knob in by_name.items():
        twin = " ".join(_OTHER_SIDE.get(word, word) for word in words.split())
        if twin != words and not EVALUATION.search(words) and (width := by_name.get((path, used_in, twin))):
            widths[id(knob)] = width
    taken = set(map(id, widths.values()))
    return [
        replace(knob, setting=Setting.IMAGE_SIZE, partner=widths[id(knob)]) if id(knob) in widths else knob
        for knob in knobs
        if id(knob) not in taken
    ]


def _as_the_run_showed(knob: Knob, training: Training) -> Knob:
    if knob.setting is Setting.BATCH and knob.number and knob.number == training.evaluation_batch != training.batch:
        return replace(knob, setting=Setting.EVALUATION_BATCH) if knob.used_in and training.batch else knob
    if knob.setting is Setting.IMAGE_SIZE and training.input_kind == "sequence":
        is_length = knob.number is not None and knob.number in _seen(Setting.SEQUENCE_LENGTH, training)[:1]
        return replace(knob, setting=Setting.SEQUENCE_LENGTH if is_length else None)
    if knob.setting is Setting.SEQUENCE_LENGTH and training.input_kind == "image" and not _agrees(knob, training):
        return replace(knob, setting=None)
    if knob.setting is Setting.IMAGE_SIZE and knob.is_fraction:
        return replace(knob, stands_for=max(_seen(knob.setting, training), default=None))
    return knob


def _with_switch(knob: Knob, knobs: list[Knob], training: Training) -> Knob:
    """As `use_crops: false` is to `crop_height`. A size that the run showed is in force needs none."""
    if knob.setting not in SIZES or _agrees(knob, training):
        return knob
    cuts = _cuts_in(words_of(knob.name))
    for other in knobs:
        words = own_words(other.name)
        is_off = other.value is False or (other.value == (0,) and _ENABLING & set(words.split()))
        is_beside = other.place.text.path == knob.place.text.path
        if not is_off or not is_beside or NEGATION.search(words) or EVALUATION.search(words):
            continue
        is_of_section = set(words.split()) <= _ENABLING and _section(other) == _section(knob) != ""
        if cuts and (is_of_section or cuts & _cuts_in(words)):
            return replace(knob, switch=other)
        # A plain height or size, with a switch for resizing beside it.
        is_plain = not cuts and _section(other) == _section(knob) and "random" not in words
        if is_plain and knob.setting is Setting.IMAGE_SIZE and _cuts_in(words) & {"resiz", "rescal"}:
            return replace(knob, switch=other)
    return knob


def _cuts_in(words: str) -> set[str]:
    """The ways of making an input smaller that a name speaks of, even with a letter wrong."""
    spelt = [next(iter(get_close_matches(word, _SPELLINGS, 1, _ALIKE)), word) for word in words.split()]
    return set(_CUTTING.findall(" ".join(spelt)))


def _is_too_small(knob: Knob, training: Training) -> bool:
    """To be what its name suggests: a transformer's patch_size, or the batch_size=1 of a helper that never ran."""
    seen = _seen(knob.setting, training)
    if not seen or not knob.number or knob.is_fraction or knob.switch or _agrees(knob, training):
        return False
    if knob.setting in SIZES:
        return knob.number * _MOST_ENLARGEMENT <= seen[0]
    return " at " in knob.name and knob.number < seen[0]


def _section(knob: Knob) -> str:
    return knob.name.partition(" at ")[0].rpartition(".")[0]


def _with_unnamed_batch(knobs: list[Knob], training: Training) -> list[Knob]:
    """A knob of unknown meaning is the batch if it alone has the batch's value."""
    same = [knob for knob in knobs if training.batch in knob.numbers + (knob.partner.numbers if knob.partner else ())]
    if len(same) != 1 or same[0].setting or same[0].numbers != (training.batch,) or training.batch == 1:
        return knobs
    if training.batch in training.input_shape[1:]:
        return knobs
    return [replace(knob, setting=Setting.BATCH) if knob is same[0] else knob for knob in knobs]


def _with_value(knob: Knob, training: Training) -> Knob:
    """The script works out what a flag of None stands for, and the run shows it."""
    if knob.value is not None or knob.setting in (None, Setting.WORK):
        return knob
    is_of_this_input = training.input_kind != ("sequence" if knob.setting is Setting.IMAGE_SIZE else "image")
    if knob.setting in SIZES and not is_of_this_input:
        return replace(knob, setting=None)
    if " at " in knob.name and not _takes_a_word(knob):
        return replace(knob, setting=None)  # in source, None mostly stands for a value that the caller gives
    return replace(knob, value=_seen(knob.setting, training)[:1] or None)
