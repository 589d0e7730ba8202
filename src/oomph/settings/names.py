"""Guesses from a name and its help what a setting is."""

import re
from functools import lru_cache

from oomph.model.knob import Knob, Setting


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b")


EVALUATION = _any_of(r"val|valid|validation|validate|eval|evaluate|evaluation|test|testing|dev|predict|infer|inference")
BATCH = _any_of(r"(?:mini|micro)?batch(?:size)?|bs|bsz|^b$|(?:samples|images|imgs|ims) per (?:gpu|device)")
NEGATION = _any_of(r"no|not|disable\w*|skip|without")
_BATCH_HELP = _any_of(r"(?:in|per) (?:a |each |one )?(?:mini ?)?batch|^(?:\w+ ){0,3}(?:mini ?)?batch size")
_ACCUMULATION = _any_of(r"accum\w*|grad acc\w*|update freq")
_WORKERS = re.compile(r"(?:(?:data ?loader|loader|data) )?(?:(?:num|n) )?workers(?: per gpu)?")
_SCHEDULE = _any_of(
    r"steps?|epochs?|iters?|iterations?|episodes?|batches|every|interval|freq|frequency|log\w*|print|save|warmup"
    r"|patience|seed|workers?|threads?|procs?|multiprocessing|nproc|nodes?|nnodes|port|rank|world|gpus?|devices?|folds?|id|index|idx"
)
_DATA = _any_of(
    r"samples?|examples?|dataset|subset|limit|records|classes|labels|vocab\w*|buffer|memory|replay|shuffle"
    r"|(?:train|training|data|set) (?:size|len|length|count|n)|(?:n|num) (?:train|images|imgs|data)|(?:in|out) channels"
)
_SEQUENCE = _any_of(r"seq\w*|len|length|maxlen|context|ctx|bptt|frames|tokens|points|block size")
_SEQUENCE_HELP = _any_of(r"(?:sequence|context) length")
_IMAGE = _any_of(
    r"height|res|resolution|imgsz|imsize|crop|patch|tile|scale|side|^size$"
    r"|(?:img|image|im|input|window|load|max|min|target) (?:size|shape|dim|width|w|h|rows|cols)"
)
_IMAGE_HELP = _any_of(r"pixels|resolution|side|(?:image|input|crop) (?:size|width)")
_SHARE_OF_A_SIDE = re.compile(r"(?:(?:img|image|im|input) )?(?:(?:re|down)?scale|resize)(?: factor| ratio)?")
_MODEL = _any_of(
    r"hidden|n?hid|dim|width|n?layers?|depth|units|filters|channels|emb\w*|intermediate|blocks|features"
    r"|d model|d ff|ngf"
)
# Each is the whole name, so that gradient_checkpointing_kwargs and bf16_full_eval are none.
_SWITCHES = {
    Setting.CHECKPOINTING: r"(?:(?:grad|act)\w* )?(?:checkpointing|recompute|remat)|(?:grad|act)\w* (?:checkpoint|ckpt)"
    r"|(?:checkpoint|recompute) (?:activations?|grad\w*)",
    Setting.PRECISION: r"amp|autocast|(?:mixed )?precision|bf16|fp16|bfloat16|float16",
    Setting.WEIGHT_TYPE: r"(?:(?:torch|model|weight|param) )?dtype",
    Setting.ADAPTERS: r"peft|lora",
    Setting.FOUR_BITS: r"(?:load in )?4bit",
    Setting.EIGHT_BIT_OPTIMIZER: r"8bit adamw?|adamw? ?8bit",
    Setting.OPTIMIZER: r"(?:opt|optim|optimi[sz]er)(?: name| type)?",
}
_ON_OR_OFF = (Setting.CHECKPOINTING, Setting.ADAPTERS, Setting.FOUR_BITS, Setting.EIGHT_BIT_OPTIMIZER)
_NUMERIC = (Setting.BATCH, Setting.EVALUATION_BATCH, Setting.ACCUMULATION, Setting.WORKERS, Setting.MODEL_SIZE)
SIZES = (Setting.IMAGE_SIZE, Setting.SEQUENCE_LENGTH)


def words_of(name: str) -> str:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.partition(" at ")[0])
    return " ".join(re.findall(r"\d+bit|[a-z]+(?:\d+(?!\d*bit))?", name.lower()))


def own_words(name: str) -> str:
    """Without its section."""
    return words_of(name.partition(" at ")[0].rpartition(".")[2])


def setting_of(knob: Knob) -> Setting | None:
    """By its name, if its value is of the type that such a setting has."""
    if knob.is_fraction:  # most are rates and weights
        is_side = _SHARE_OF_A_SIDE.fullmatch(own_words(knob.name)) and not EVALUATION.search(words_of(knob.name))
        return Setting.IMAGE_SIZE if is_side else Setting.WORK
    setting = setting_named(knob.name, knob.help)
    if setting in (*_NUMERIC, *SIZES):
        most_numbers = len(knob.numbers) if setting in (*SIZES, Setting.MODEL_SIZE) else 1
        if not isinstance(knob.value, tuple | None) or len(knob.numbers) > most_numbers:
            return None
        if min(knob.numbers, default=1) < (0 if setting is Setting.WORKERS else 1):
            return None
    if setting in _ON_OR_OFF and knob.value not in (True, False, None, (0,), (1,)):
        return None
    if setting in (Setting.OPTIMIZER, Setting.WEIGHT_TYPE) and not isinstance(knob.value, str | None):
        return None
    if setting is Setting.BATCH and EVALUATION.search(words_of(knob.used_in)) and "train" not in knob.used_in.lower():
        return Setting.EVALUATION_BATCH
    return setting


@lru_cache(maxsize=4096)
def setting_named(name: str, help: str = "") -> Setting | None:
    own, help = own_words(name), words_of(help)
    is_evaluation = EVALUATION.search(words_of(name))
    for setting, pattern in _SWITCHES.items():
        if re.fullmatch(rf"(?:(?:use|enable|with) )?(?:{pattern})", own):
            return None if is_evaluation else setting
    if _WORKERS.fullmatch(own):
        return Setting.WORKERS
    if _ACCUMULATION.search(own):
        return Setting.WORK if is_evaluation else Setting.ACCUMULATION
    is_schedule = _SCHEDULE.search(re.sub(r"per (?:gpu|device)", "", own))
    if not is_schedule and (BATCH.search(own) or (_BATCH_HELP.search(help) and not _is_a_size(own))):
        if re.search(r"\b(?:n|num|max) batch$|\bbatch (?:norm\w*|first|dim\w*|axis)", own):
            return Setting.WORK
        return Setting.EVALUATION_BATCH if is_evaluation else Setting.BATCH
    if is_schedule or is_evaluation or _DATA.search(own):
        return Setting.WORK
    if _SEQUENCE.search(own) or _SEQUENCE_HELP.search(help):
        return Setting.SEQUENCE_LENGTH
    if _IMAGE.search(own) or _IMAGE_HELP.search(help):
        return Setting.IMAGE_SIZE
    if _MODEL.search(own):
        return Setting.MODEL_SIZE
    return Setting.WORK if _DATA.search(help) or _SCHEDULE.search(help) else None


def _is_a_size(words: str) -> bool:
    return bool(_SEQUENCE.search(words) or (_IMAGE.search(words) and words != "size"))
