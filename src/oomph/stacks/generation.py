"""Transformers' `generate`, called by the job itself or by its trainer."""

import ast
from collections.abc import Iterator

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.knob import Setting
from oomph.model.usage import Invocation
from oomph.stacks import knobs
from oomph.stacks.base import Editor, Example
from oomph.stacks.calls import only_call, together, users_call

# The argument of `generate` first, then what trainers and scripts call it.
_BEAMS = ("num_beams", "generation_num_beams", "beams", "beam_size", "beam_width")
_NEW_TOKENS = ("max_new_tokens", "max_completion_length", "generation_max_length")

EXAMPLES: dict[str, Example] = {
    "fewer-beams": "model.generate(**inputs, num_beams=$beams)",
    "shorter-generation": "model.generate(**inputs, max_new_tokens=$tokens)",
    "offload-cache": 'model.generate(**inputs, cache_implementation="offloaded")',
    "generate-in-batches": "for start in range(0, len(prompts), $rows):\n"
    '    inputs = tokenizer(prompts[start:start + $rows], padding=True, return_tensors="pt").to(model.device)\n'
    "    answers += tokenizer.batch_decode(model.generate(**inputs))  # with your own arguments",
}


def _lowered(job: Job, invocation: Invocation, names: tuple[str, ...], present: object, value: int) -> Edit | None:
    """Where a number is written in the call, else by the job's own setting, else by giving the argument."""
    own = users_call(invocation)
    call = own or only_call(job, "training-arguments")
    name = next((name for name in names if call and call.argument(name) is not None), None)
    given = call.argument(name) if call and name else None
    if call and name and isinstance(given, ast.Constant) and given.value == present:
        return call.setting(name, value)
    keys = [ast.unparse(given).rpartition(".")[2].lower(), *names] if given else names
    named = (knob for key in keys for knob in job.knobs if knob.number == present and knobs.key_of(knob) == key)
    if knob := next(named, None):
        return knobs.turned(knob, value)
    if own:
        return own.setting(names[0], value)
    return call.setting(name, value) if call and name else None


def _in_each(job: Job, names: tuple[str, ...], fact: str, value: int) -> Iterator[Edit | None]:
    calls = [(call, call.values[fact]) for call in job.invocations_of("generate")]
    larger = [(call, present) for call, present in calls if isinstance(present, int) and present > value]
    yield together(_lowered(job, call, names, present, value) for call, present in larger)


def offload(job: Job, _: bool) -> Iterator[Edit | None]:
    calls = [users_call(call) for call in job.invocations_of("generate") if call.values["can_offload"]]
    yield together(call and call.setting("cache_implementation", "offloaded") for call in calls)


EDITORS: dict[Setting, Editor] = {
    Setting.BEAMS: lambda job, beams: _in_each(job, _BEAMS, "beams", beams),
    Setting.NEW_TOKENS: lambda job, tokens: _in_each(job, _NEW_TOKENS, "new_tokens", tokens),
    Setting.CACHE_OFFLOAD: offload,
}
