"""Transformers' models, in any training loop: PEFT's adapters, bitsandbytes' 4 bits, and Liger's loss."""

import ast
import re
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.knob import Setting
from oomph.model.operations import Plain
from oomph.stacks import knobs
from oomph.stacks.calls import Code, UsersCall, only_call, together, with_import
from oomph.stacks.script import called_name, script_at

# PEFT's task decides which head stays trainable, and which arguments the model takes.
_TASKS = {
    "CAUSAL_LM": r"ForCausalLM|LMHeadModel",
    "SEQ_CLS": r"ForSequenceClassification",
    "TOKEN_CLS": r"ForTokenClassification",
    "QUESTION_ANS": r"ForQuestionAnswering",
}
_LORA = 'LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="{}")'
_FOUR_BITS = 'BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype="{}")'

Ways = Iterator[Edit | None]


def trained_model(job: Job) -> dict[str, Plain]:
    """What is known of the one that the trainer was given, or else of the job's only one."""
    found = job.invocations_of("trainer") or job.invocations_of("model")
    return found[0].values if len(found) == 1 else {}


def _task_of(job: Job) -> str | None:
    model = trained_model(job)
    task = next((task for task, name in _TASKS.items() if re.search(name, str(model.get("model_class")))), None)
    return task or ("SEQ_2_SEQ_LM" if model.get("generates_from_text") else None)


def _task_to_show(job: Job) -> str | None:
    """A log does not name the model, and most are of language models."""
    return _task_of(job) if trained_model(job).get("model_class") else "CAUSAL_LM"


def lora_example(names: str, *lines: str) -> Callable[[Job], str | None]:
    """The lines use `lora`, and these names from PEFT."""

    def example(job: Job) -> str | None:
        task = _task_to_show(job)
        start = f"from peft import {names}  # pip install peft\nlora = {_LORA.format(task)}"
        return "\n".join([start, *lines]) if task else None

    return example


def four_bit_example(job: Job) -> str | None:
    if _task_to_show(job) != "CAUSAL_LM":
        return None
    return (
        "from transformers import BitsAndBytesConfig  # pip install bitsandbytes\n"
        f"bits = {_FOUR_BITS.format('$dtype')}\n"
        "model = AutoModelForCausalLM.from_pretrained(name, quantization_config=bits)"
    )


def lora_config(job: Job) -> str | None:
    task = _task_of(job)
    return _LORA.format(task) if task and "peft" in job.installed and not job.training.has_adapters else None


def four_bit_config(job: Job) -> str | None:
    if "bitsandbytes" not in job.installed or job.is_on_cpu or trained_model(job).get("is_quantized"):
        return None
    uses_bfloat16 = "bfloat16" in (job.training.precision, job.training.weight_type)
    return _FOUR_BITS.format("bfloat16" if job.has_bfloat16 or uses_bfloat16 else "float16")


def loading_call(job: Job) -> UsersCall | None:
    """The user's one call of `from_pretrained` that made a model of the trained class."""
    trained = trained_model(job).get("model_class")
    models = [model for model in job.invocations_of("model") if model.name == trained]
    script = script_at(models[0].site.file) if len(models) == 1 else None
    node = script.call_of(replace(models[0], name="from_pretrained")) if script else None
    if not script or not node or called_name(node) != "from_pretrained" or not isinstance(node.func, ast.Attribute):
        return None
    owner = script.code(node.func.value).rpartition(".")[2]
    is_transformers = owner.startswith("AutoModel") or owner == models[0].name
    return UsersCall(script, node, "from_pretrained", {}) if is_transformers else None


def adapters(job: Job, _: bool) -> Ways:
    """Just after the model is loaded, so before its optimizer is made."""
    yield knobs.switch(job, Setting.ADAPTERS)
    call, config = loading_call(job), lora_config(job)
    statement = call.script.statement_of(call.node) if call else None
    if call and config and isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
        name = statement.targets[0].id
        line = f"{name} = get_peft_model({name}, {config})"
        if added := call.script.below(statement, [line]):
            yield with_import(Edit((added,), says=line), call, "peft", "LoraConfig", "get_peft_model")


def in_four_bits(job: Job) -> Ways:
    yield knobs.switch(job, Setting.FOUR_BITS)
    call, config = loading_call(job), four_bit_config(job)
    if call and config:
        edit = call.setting("quantization_config", Code(config), is_unset=True)
        yield with_import(edit, call, "transformers", "BitsAndBytesConfig")


def with_adapters(job: Job, quantizing: Ways, adapting: Ways) -> Ways:
    """Weights in 4 bits cannot train, so a job that trains them gets adapters too."""
    needs_none = job.training.has_adapters or job.training.updates == 0
    other = Edit() if needs_none else next(filter(None, adapting), None)
    return (edit.plus(other) for edit in quantizing if edit and other)


def four_bits(job: Job, _: bool) -> Ways:
    return with_adapters(job, in_four_bits(job), adapters(job, True))


def fused_loss(job: Job, _: bool) -> Ways:
    """Liger's class loads the same model, with its own kernels in it."""
    call = loading_call(job) if "liger_kernel" in job.installed and not job.is_on_cpu else None
    owner = call.node.func.value if call and isinstance(call.node.func, ast.Attribute) else None
    if call and owner and call.script.code(owner).endswith("AutoModelForCausalLM"):
        name = "AutoLigerKernelForCausalLM"
        edit = Edit((call.script.replacing(owner, name),), says=f"{name} in place of AutoModelForCausalLM")
        yield with_import(edit, call, "liger_kernel.transformers", name)


def sequence_length(job: Job, length: int) -> Ways:
    """By the job's own setting, or in the one call that tokenizes its examples."""
    yield from knobs.input_size(Setting.SEQUENCE_LENGTH)(job, length)
    call = only_call(job, "tokenizer")
    if call and isinstance(call.argument("max_length") or ast.Constant(None), ast.Constant):
        cutting = [] if call.values.get("truncation") else [call.setting("truncation", True)]
        yield together([*cutting, call.setting("max_length", length)])
