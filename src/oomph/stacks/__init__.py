"""The stacks that people train with. Only these files hold a library's flags and lines of its API."""

from importlib import import_module
from string import Template

from msgspec.structs import replace

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.knob import Setting

_MODULES = {
    "any": "general",
    "torch": "pytorch",
    "torch-old": "old_pytorch",
    "trainer": "trainer",
    "lightning": "lightning",
    "keras": "keras",
    "keras-tf1": "old_keras",
    "tf1": "tensorflow_1",
    "tf2": "tensorflow_2",
    "jax": "jax",
}


def example(job: Job, slug: str, /, **values: object) -> str | None:
    """Code that shows a change in this job's API, for when its own files cannot be edited."""
    for name in (*job.stacks, "any"):
        examples = import_module(f"{__name__}.{_MODULES[name]}").EXAMPLES
        if slug in examples:
            return Template(examples[slug]).substitute(values)
    return None


def edits(job: Job, setting: Setting, value: int | bool | str | None) -> list[Edit]:
    """The safe ways to give this job's setting that value, in the order in which an expert would try them."""
    if value is None:
        return []
    new = value if isinstance(value, bool | str) else (value,)
    return [
        replace(knob.edit(new), says=f"{knob.name} from {knob.shown(knob.value)} to {knob.shown(new)}")
        for knob in job.knobs_for(setting)[:1]
    ]


def edit(job: Job, setting: Setting, value: int | bool | str | None) -> Edit | None:
    """The first of `edits`. None if no safe one is known."""
    return next(iter(edits(job, setting, value)), None)
