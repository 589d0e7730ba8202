"""Each change of fine-tuning is made in the job's own words, and a dry run of the edited job needs less."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from oomph import stacks
from oomph.changes import all_changes
from oomph.clues.case import Case
from oomph.model.job import Job
from oomph.model.patches import patch_of
from oomph.model.symptom import Sign, Symptom
from oomph.trials.candidate import how_updates_differ
from oomph.verbs.dry_runs import DryRuns, Options, Request
from oomph.verbs.write import write

JOBS = Path(__file__).parent / "tuning_jobs"
TWO_RANKS = ("-m", "torch.distributed.run", "--nproc-per-node", "2", "sharded.py")


class Tried:
    def __init__(self, *command):
        self._runs = DryRuns(Request(tuple(map(str, command)), "a100 40gb", None, None, Options()), print)
        self.before = self._runs.as_it_stands(self._runs.knobs())
        assert not self.before.failure, self.before.report.plan.error

    def proposal(self, slug, rung=-1):
        case = Case(Symptom(Sign.NEARLY_FULL, ""), self.before.evidence)
        change = all_changes()[slug]
        assert change.applies(case, next(iter(change.causes)))
        return change.ladders(case)[0][rung]

    def check(self, slug, words, results, role, share, rung=-1):
        """At most `share` of what had that role is left, in any phase."""
        proposal = self.proposal(slug, rung)
        shown = f"{patch_of(proposal.edit)} {' '.join(proposal.edit.command(self._runs.run.command))}"
        assert words in shown and proposal.results == results
        after = self._runs.with_edit(proposal.edit, False)
        assert not after.failure and not after.report.plan.doubts, (after.report.plan.doubts, after.report.plan.error)
        old, new = (max(point.held(role) for point in run.memory.high_points) for run in (self.before, after))
        assert new <= share * old and how_updates_differ(self.before.training, after.training) is None


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(JOBS, tmp_path / "job"))


def test_under_the_trainer(libraries_python):
    job = Tried(libraries_python, "full_trainer.py")
    job.check("chunked-loss", "use_liger_kernel=True", "rounding", "activations", 0.7)
    job.check("eight-bit-optimizer", 'optim="adamw_bnb_8bit"', "different", "optimizer", 0.6)
    job.check("offload-optimizer", 'optim="paged_adamw_32bit"', "rounding", "optimizer", 0.01)
    job.check("lora", "+model = get_peft_model(model, LoraConfig(", "different", "optimizer", 0.03)
    job.check("four-bit-weights", "quantization_config=BitsAndBytesConfig(", "different", "parameters", 0.6)
    job.check("shorter-sequences", "truncation=True, max_length=128", "different", "activations", 0.3)
    assert "99 in 100 have at most 100 tokens" in job.proposal("shorter-sequences").caveats[0]


def test_in_a_loop_of_ones_own(libraries_python):
    job = Tried(libraries_python, "own_loop.py")
    job.check("chunked-loss", "AutoLigerKernelForCausalLM.from_pretrained", "rounding", "activations", 0.8)
    job.check("eight-bit-optimizer", "+optimizer = AdamW8bit(", "different", "optimizer", 0.3)
    job.check("offload-optimizer", "+optimizer = PagedAdamW32bit(", "rounding", "optimizer", 0.01)
    job.check("four-bit-weights", "+from peft import LoraConfig, get_peft_model", "different", "parameters", 0.6)


def test_in_trls_recipe(libraries_python):
    job = Tried(libraries_python, "sft_recipe.py", "sft_recipe.yaml")
    job.check("accumulate-gradients", "+gradient_accumulation_steps: 2", "rounding", "activations", 0.7, rung=0)
    job.check("checkpoint-activations", "+gradient_checkpointing: true", "same", "activations", 0.7)
    job.check("offload-activations", "+activation_offloading: true", "same", "activations", 0.5)
    job.check("shorter-sequences", "+max_length: 256", "different", "activations", 0.5)
    job.check("four-bit-weights", "peft_config=LoraConfig(", "different", "parameters", 0.6)


def test_zeros_stage_and_offload(libraries_python):
    job = Tried(libraries_python, *TWO_RANKS, "--bf16", "--deepspeed", "zero.json")
    job.check("shard-state", '+    "stage": 3,', "rounding", "parameters", 0.9)
    assert "save_pretrained" in job.proposal("shard-state").caveats[0]
    job.check("offload-optimizer", '+    "offload_optimizer": {"device": "cpu"},', "rounding", "optimizer", 0.01)


def test_fsdp(libraries_python):
    Tried(libraries_python, *TWO_RANKS).check("shard-state", "sharded.py --fsdp", "rounding", "optimizer", 0.51)
    job = Tried(libraries_python, "-m", "accelerate.commands.launch", "--config_file", "fsdp.yaml", "sharded.py")
    assert "+  fsdp_reshard_after_forward: true" in patch_of(job.proposal("shard-state").edit)
    job.check("offload-optimizer", "+  fsdp_offload_params: true", "rounding", "optimizer", 0.01)


def test_a_cached_loss_really_trains_alike(libraries_python):
    def final_loss():
        done = subprocess.run([libraries_python, "pairs.py"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return float(re.search(r"result (\S+)", done.stdout)[1])

    job, before = Tried(libraries_python, "pairs.py"), final_loss()
    words = "+loss = CachedMultipleNegativesRankingLoss(model, 10.0, mini_batch_size=4)"
    assert job.proposal("checkpoint-activations").saves_bytes > 0.3 * job.before.memory.peak.held("activations")
    job.check("cached-loss", words, "rounding", "activations", 0.2)
    write(job.proposal("cached-loss").edit)
    assert final_loss() == pytest.approx(before, rel=1e-5)


def test_the_examples_for_a_log_run(libraries_python):
    setup = (
        "import small; from datasets import Dataset; from transformers import AutoModelForCausalLM",
        "from sentence_transformers import losses; from trl import SFTConfig, SFTTrainer",
        "name, dataset = small.FOLDER, Dataset.from_dict({'input_ids': [[2] * 8] * 8})",
        "small.tokenizer.save_pretrained(name); args = SFTConfig('out', save_strategy='no')",
    )
    shown = [("trainer", "four-bit-weights"), ("trainer", "lora"), ("trainer", "four-bit-weights"), ("trl", "lora")]
    examples = [stacks.example(Job(stacks=(stack,)), slug) for stack, slug in shown]
    cached = stacks.example(Job(stacks=("sentence-transformers",)), "cached-loss", rows=4)
    encoder = "from sentence_transformers import SentenceTransformer; model = SentenceTransformer(name)"
    Path("examples.py").write_text("\n".join([*setup, *examples, "trainer.train()", encoder, cached]))
    training = Tried(libraries_python, "examples.py").before.training
    assert training.has_adapters and training.updates == 3
