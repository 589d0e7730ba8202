"""The stacks that people train with. Only these files hold a library's flags and lines of its API."""

from string import Template

from oomph.files.joined import is_a_kernels
from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.knob import Setting
from oomph.stacks import (
    general,
    geometric,
    jax,
    keras,
    lightning,
    monai,
    old_keras,
    old_pytorch,
    pytorch,
    sentence_transformers,
    tensorflow_1,
    tensorflow_2,
    trainer,
    trl,
    ultralytics,
)
from oomph.stacks.base import Clues, Stack
from oomph.stacks.script import notebook_of

__all__ = ["STACKS", "Clues", "completed", "edit", "edits", "example", "recognised"]

# The most specific first.
_MODULES = (
    geometric, monai, ultralytics, sentence_transformers, trl, trainer, lightning, old_keras, keras, old_pytorch,
    pytorch, tensorflow_1, tensorflow_2, jax, general,
)  # fmt: skip
STACKS = [module.STACK for module in _MODULES]
_TAKE_NONE = (Setting.MEMORY_CAP, Setting.EVALUATION_BATCH)  # lifted; and any that is small


def recognised(clues: Clues) -> tuple[str, ...]:
    return tuple(stack.name for stack in STACKS if stack.is_used(clues))


def completed(job: Job) -> Job:
    """With what its stacks can read from its calls, such as the batch that a trainer was given."""
    for stack in reversed(_stacks_of(job)):
        job = stack.complete(job)
    return job


def example(job: Job, slug: str, /, **values: object) -> str | None:
    """Code that shows a change in this job's API, for when its own files cannot be edited."""
    found = next((stack.examples[slug] for stack in _stacks_of(job) if slug in stack.examples), None)
    template = found(job) if callable(found) else found
    # Where the card is not known, float16 is sure to work in a pass, but weights in it do not train.
    dtype = "bfloat16" if job.has_bfloat16 else "float16"
    weight_type = "float16" if job.has_bfloat16 is False else "bfloat16"
    usual = {"dtype": dtype, "weight_type": weight_type, "pieces": 2}
    return Template(template).substitute(usual | values) if template else None


def edits(job: Job, setting: Setting, value: int | bool | str | None) -> list[Edit]:
    """The safe ways to give this job's setting that value, in the order in which an expert would try them."""
    editor = next((stack.editors[setting] for stack in _stacks_of(job) if setting in stack.editors), None)
    if editor is None or not job.command or (value is None and setting not in _TAKE_NONE):
        return []
    found, notebook = list(dict.fromkeys(filter(None, editor(job, value)))), notebook_of(job)
    if notebook and is_a_kernels(notebook.contents):  # which cannot be started under `oomph run`
        return [edit for edit in found if not edit.remedies]
    return found


def edit(job: Job, setting: Setting, value: int | bool | str | None) -> Edit | None:
    """The first of `edits`. None if no safe one is known."""
    return next(iter(edits(job, setting, value)), None)


def _stacks_of(job: Job) -> list[Stack]:
    return [stack for stack in STACKS if stack.name in job.stacks or stack is general.STACK]
