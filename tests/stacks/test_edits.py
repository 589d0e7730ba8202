"""Edits of calls and variables, on jobs that are described by hand. They need no framework."""

import ast

import pytest
from msgspec.structs import replace

from oomph import stacks
from oomph.model.job import Job, Training
from oomph.model.knob import Setting
from oomph.model.site import Site
from oomph.model.usage import Invocation
from oomph.settings import knobs_of
from tests.stacks.support import patched

TRAINER = {
    "per_device_train_batch_size": 16,
    "gradient_accumulation_steps": 2,
    "eval_accumulation_steps": None,
    "gradient_checkpointing": False,
    "bf16": False,
    "can_checkpoint": True,
}


@pytest.fixture
def job(tmp_path):
    """Each call is a role, the name that is called in the source, and its values."""

    def make(source, names, *calls, arguments=(), training=None, **facts):
        path = tmp_path / "train.py"
        path.write_bytes(source.encode())
        lines = source.splitlines()
        invocations = tuple(
            Invocation(
                role,
                name,
                Site(str(path), next(n for n, line in enumerate(lines, 1) if f"{name}(" in line)),
                True,
                values=values,
            )
            for role, name, values in calls
        )
        command = ("python", str(path), *arguments)
        made = stacks.completed(
            Job(stacks=names, command=command, invocations=invocations, training=training or Training(), **facts)
        )
        return replace(made, knobs=knobs_of(command, (), made.training))

    return make


def trainer(job, source, **values):
    calls = [("training-arguments", "Config", TRAINER | values), ("trainer", "Trainer", TRAINER | values)]
    return job(source + "\nTrainer(model, args)\n", ("trainer", "torch"), *calls)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "args = Config(per_device_train_batch_size=16, gradient_accumulation_steps=2)",
            "args = Config(per_device_train_batch_size=4, gradient_accumulation_steps=8)",
        ),
        (
            "BATCH = 16\ndata.map(f, batch_size=16)\n"
            "args = Config(per_device_train_batch_size=BATCH, gradient_accumulation_steps=2)",
            "BATCH = 4\ndata.map(f, batch_size=16)\n"
            "args = Config(per_device_train_batch_size=BATCH, gradient_accumulation_steps=8)",
        ),
        (
            "BATCH = 16\nargs = Config(per_device_train_batch_size=BATCH, gradient_accumulation_steps=32 // BATCH)",
            "BATCH = 4\nargs = Config(per_device_train_batch_size=BATCH, gradient_accumulation_steps=8)",
        ),
        (
            "args = Config(**read())",
            "args = Config(**read())\nargs.per_device_train_batch_size = 4\nargs.gradient_accumulation_steps = 8",
        ),
    ],
)
def test_under_the_trainer_an_update_keeps_its_32_examples(job, before, after):
    assert patched(stacks.edit(trainer(job, before), Setting.MICRO_BATCHES, 4)) == after + "\nTrainer(model, args)\n"


def test_a_size_that_training_shares_is_not_lowered_for_the_evaluation(job):
    source = "BATCH = 16\nargs = Config(per_device_train_batch_size=BATCH, per_device_eval_batch_size=BATCH)"
    edit = stacks.edit(trainer(job, source, per_device_eval_batch_size=16), Setting.EVALUATION_BATCH, 2)
    assert patched(edit).startswith(source.replace("eval_batch_size=BATCH", "eval_batch_size=2"))


def test_a_batch_is_split_only_into_equal_parts(job):
    assert stacks.edit(trainer(job, "args = Config(per_device_train_batch_size=16)"), Setting.MICRO_BATCHES, 3) is None


@pytest.mark.parametrize("given", ["", "a", "a,", "(a)", "(a),", "a=(1)", "\n    a,  # one\n", "\n    a=1\n", "'é', b"])
def test_keywords_that_are_added_apart_can_be_added_together(job, given):
    made = trainer(job, f"args = Config({given})")
    both = stacks.edit(made, Setting.CHECKPOINTING, True).plus(stacks.edit(made, Setting.PREDICTIONS_ON_HOST, True))
    keywords = {keyword.arg: ast.unparse(keyword.value) for keyword in ast.parse(patched(both)).body[0].value.keywords}
    assert (keywords["gradient_checkpointing"], keywords["eval_accumulation_steps"]) == ("True", "1")


def test_the_checkpointing_switch_has_this_versions_name(job):
    made = trainer(job, "args = Config('out')", activation_checkpointing=False)
    assert "Config('out', activation_checkpointing=True)" in patched(stacks.edit(made, Setting.CHECKPOINTING, True))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("opt = optim.Adam(weights, 1e-3)", "opt = optim.Adam(weights, 1e-3, foreach=False)"),
        ("opt = optim.Adam(weights, foreach=True)", "opt = optim.Adam(weights, foreach=False)"),
        ("opt = Adam(**given)", 'opt = Adam(**given)\nfor group in opt.param_groups:\n    group["foreach"] = False'),
    ],
)
def test_adam_stays_adam(job, before, after):
    made = job(before, ("torch",), ("optimizer", "Adam", {"foreach": None, "fused": None}))
    assert patched(stacks.edit(made, Setting.OPTIMIZER_IN_PLACE, True)) == after


def test_a_fused_optimizer_is_left_alone(job):
    made = job("Adam(weights, fused=True)", ("torch",), ("optimizer", "Adam", {"foreach": None, "fused": True}))
    assert stacks.edit(made, Setting.OPTIMIZER_IN_PLACE, True) is None


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")),
        (
            {"PYTORCH_ALLOC_CONF": "roundup_power2_divisions:[256:1,>:4],expandable_segments:False"},
            ("PYTORCH_ALLOC_CONF", "roundup_power2_divisions:[256:1,>:4],expandable_segments:True"),
        ),
        ({"PYTORCH_ALLOC_CONF": "expandable_segments:True"}, None),
    ],
)
def test_the_allocators_variable_keeps_what_the_user_set(job, variables, expected):
    edit = stacks.edit(
        job("", ("torch",), variables=variables, versions={"torch": "2.13.0"}), Setting.GROWING_ALLOCATOR, True
    )
    assert (edit and edit.variables[0]) == expected


def test_a_variable_that_the_script_sets_is_edited_there(job):
    name, source = "PYTORCH_CUDA_ALLOC_CONF", 'os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "max_split_size_mb:64"'
    facts = {
        "variables": {name: "max_split_size_mb:64"},
        "variables_set_in_code": (name,),
        "versions": {"torch": "2.9"},
    }
    edit = stacks.edit(job(source, ("torch",), **facts), Setting.GROWING_ALLOCATOR, True)
    assert patched(edit).endswith('= "max_split_size_mb:64,expandable_segments:True"') and not edit.variables


@pytest.mark.parametrize(("examples", "alters"), [(64, False), (70, True)])
def test_keras_accumulates_in_its_optimizer(job, examples, alters):
    fit = {"examples": examples, "batch_size": None, "steps_per_epoch": None, "validation_split": 0}
    made = job(
        "model.compile(Adam(1e-3))\nmodel.fit(x, y)",
        ("keras", "tf2"),
        ("keras-optimizer", "Adam", {}),
        ("fit", "fit", fit),
        training=Training(batch=32),
    )
    edit = stacks.edit(made, Setting.MICRO_BATCHES, 4)
    assert patched(edit) == "model.compile(Adam(1e-3, gradient_accumulation_steps=4))\nmodel.fit(x, y, batch_size=8)"
    assert bool(edit.alters) == alters


def test_lightning_accumulates_and_is_not_told_to_save_checkpoints(job):
    made = job(
        "loader = DataLoader(data, 32)\nTrainer(enable_checkpointing=False)",
        ("lightning", "torch"),
        ("loader", "DataLoader", {"batch_size": 32, "shuffle": True}),
        ("lightning-trainer", "Trainer", {"accumulate_grad_batches": 1}),
        training=Training(batch=32, has_loader=True),
    )
    expected = "loader = DataLoader(data, 8)\nTrainer(enable_checkpointing=False, accumulate_grad_batches=4)"
    assert patched(stacks.edit(made, Setting.MICRO_BATCHES, 4)) == expected
    assert stacks.edit(made, Setting.CHECKPOINTING, True) is None


def test_a_sessions_cap_is_lifted(job):
    made = job("config.gpu_options.per_process_gpu_memory_fraction = 0.4", ("tf1",))
    assert patched(stacks.edit(made, Setting.MEMORY_CAP, None)).endswith("fraction = 0")


def test_jax_donates_only_what_each_call_replaces_and_nothing_keeps(job):
    source = "import jax\nstep = jax.jit(update)\nfor x in data:\n    params, state, loss = step(params, state, x)\n"
    assert "jit(update, donate_argnums=(0, 1))" in patched(stacks.edit(job(source, ("jax",)), Setting.DONATION, True))
    keeping = job(source + "    best = params\n", ("jax",))
    assert "donate_argnums=(1,)" in patched(stacks.edit(keeping, Setting.DONATION, True))


def test_no_donation_in_a_file_with_no_import_at_its_top(job):
    source = "def main():\n    import jax\n    @jax.jit\n    def step(w): ...\n    w = step(w)\n"
    assert stacks.edit(job(source, ("jax",)), Setting.DONATION, True) is None
