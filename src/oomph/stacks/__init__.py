"""The stacks that people train with. Only these files hold a library's flags and lines of its API."""

from importlib import import_module
from string import Template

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


def edit(job: Job, setting: Setting, value: int | bool | str | None) -> Edit | None:
    """The edit that gives this job's setting that value. None if no safe one is known."""
    knobs = job.knobs_for(setting)
    if not knobs or value is None:
        return None
    return knobs[0].edit(value if isinstance(value, bool | str) else (value,))
