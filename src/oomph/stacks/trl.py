"""What TRL's trainers add to the Trainer: they make the adapters, may load the model, and can offload activations."""

from collections.abc import Iterator

from msgspec.structs import replace

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.knob import Setting
from oomph.stacks import knobs, pretrained, trainer
from oomph.stacks.base import Clues, Stack
from oomph.stacks.calls import Code, only_call, with_import

_WITH_LORA = "trainer = SFTTrainer(model, args, train_dataset=dataset, peft_config=lora)"


def is_used(clues: Clues) -> bool:
    return "trl" in clues.apis or (trainer.is_used(clues) and clues.logs("trl trainer"))


def adapters(job: Job, _: bool) -> Iterator[Edit | None]:
    yield knobs.switch(job, Setting.ADAPTERS)
    call, config = only_call(job, "trainer"), pretrained.lora_config(job)
    if call and config:
        yield with_import(call.setting("peft_config", Code(config), is_unset=True), call, "peft", "LoraConfig")


def _in_four_bits(job: Job) -> Iterator[Edit | None]:
    yield from pretrained.in_four_bits(job)
    call, config = only_call(job, "trainer"), pretrained.four_bit_config(job)
    loads_it = {found.site for found in job.invocations_of("model")} & {t.site for t in job.invocations_of("trainer")}
    if call and config and loads_it and call.values.get("takes_quantization"):
        edit = call.setting("quantization_config", Code(config), is_unset=True)
        yield with_import(edit, call, "transformers", "BitsAndBytesConfig")


def sequence_length(job: Job, length: int) -> Iterator[Edit | None]:
    yield trainer.set_argument(job, "max_length", length, Setting.SEQUENCE_LENGTH) or trainer.set_argument(
        job, "max_seq_length", length, Setting.SEQUENCE_LENGTH
    )
    yield from knobs.input_size(Setting.SEQUENCE_LENGTH)(job, length)


STACK = Stack(
    name="trl",
    is_used=is_used,
    complete=lambda job: replace(job, training=replace(job.training, is_fine_tuning=True)),
    examples={"lora": pretrained.lora_example("LoraConfig", _WITH_LORA)},
    editors={
        Setting.ADAPTERS: adapters,
        Setting.FOUR_BITS: lambda job, _: pretrained.with_adapters(job, _in_four_bits(job), adapters(job, True)),
        Setting.ACTIVATIONS_ON_HOST: lambda job, _: [trainer.set_argument(job, "activation_offloading", True)],
        Setting.SEQUENCE_LENGTH: sequence_length,
    },
)
