"""Finding settings, telling what they are, and writing other values in their place."""

import codecs
import shlex
import sys

import pytest

from oomph.model.discovery import Discovery, Flag
from oomph.model.errors import OomphError
from oomph.model.job import Training
from oomph.model.knob import Setting
from oomph.recording.reader import Reader
from oomph.settings import knobs_of
from oomph.settings.named import knobs_named
from tests.support import oomph

BATCH = Flag(("-b", "--batch-size"), 64)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def found(line, *flags, files=(), **training):
    return knobs_of(shlex.split(line), [Discovery(flags, files, ("train.py",))], Training(**training))


def halved(line, *flags):
    knob = next(knob for knob in found(line, *flags) if knob.setting in (Setting.BATCH, Setting.IMAGE_SIZE))
    edit = knob.edit((knob.number // 2,))
    return shlex.join(edit.command(tuple(shlex.split(line)))), edit


def changed(edit):
    (text,) = edit.texts.values()
    return text.contents


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("python train.py --batch-size 64 --steps 64", "python train.py --batch-size 32 --steps 64"),
        ("python train.py --batch-size=64", "python train.py --batch-size=32"),
        ("python train.py -b 64", "python train.py -b 32"),
        ("python train.py -b64", "python train.py -b32"),
        ("python train.py --batch 64", "python train.py --batch 32"),
        ("python train.py -b 8 -b 64", "python train.py -b 8 -b 32"),
        ("python train.py --lr 1", "python train.py --lr 1 --batch-size 32"),
        ("python train.py -- data", "python train.py --batch-size 32 -- data"),
        ("python -u -m pkg.train", "python -u -m pkg.train --batch-size 32"),
        ("torchrun --nproc-per-node 4 train.py", "torchrun --nproc-per-node 4 train.py --batch-size 32"),
        ("bash -c 'cd x && python train.py -b 64 | tee log'", "bash -c 'cd x && python train.py -b 32 | tee log'"),
        ("bash -c 'python train.py | tee log'", "bash -c 'python train.py --batch-size 32 | tee log'"),
    ],
)
def test_a_flag_is_set_as_it_was_written(given, wanted):
    assert halved(given, BATCH)[0] == wanted


@pytest.mark.parametrize(
    ("given", "value", "wanted"),
    [("", 0.5, " --scale 0.25"), (" -s .50", 0.5, " -s 0.25"), (" --scale=1 --lr 1", 1.0, " --scale=0.5 --lr 1")],
)
def test_a_share_of_the_images_side_is_lowered_and_no_rate_is(given, value, wanted):
    flags = Flag(("--dropout",), 0.5), Flag(("--loss-scale",), 0.5), Flag(("--scale", "-s"), value)
    assert halved(f"python train.py{given}", *flags)[0] == f"python train.py{wanted}"


def test_a_fraction_that_is_an_override_is_replaced():
    assert halved("python train.py data.scale=0.5", Flag(("data.scale",), 0.5))[0] == "python train.py data.scale=0.25"


def test_a_flag_goes_before_a_subcommand():
    assert halved("python train.py go", Flag(("--bs",), 64, leads=True))[0] == "python train.py --bs 32 go"


def test_what_no_parser_defines_is_read_from_the_command():
    assert halved("python train.py epochs=64 +data.batch_size=64")[0].endswith("epochs=64 +data.batch_size=32")
    assert halved("python train.py --batch_size=64")[0] == "python train.py --batch_size=32"


def test_an_override_that_is_absent_goes_beside_the_others():
    batch = Flag(("data.batch_size",), 64)
    assert halved("python train.py", batch)[0] == "python train.py data.batch_size=32"
    assert halved("python train.py a=b -cn c", batch)[0] == "python train.py a=b data.batch_size=32 -cn c"
    assert halved("python train.py", Flag(("crop",), "[64,96]"))[0] == "python train.py 'crop=[32,48]'"


def test_numbers_in_one_word_keep_their_form():
    assert halved("python train.py", Flag(("--crop",), "640x480"))[0] == "python train.py --crop 320x224"
    assert halved("python train.py --crop=64,64", Flag(("--crop",), "64,64"))[0] == "python train.py --crop=32,32"


def test_a_flag_with_no_default_takes_its_value_from_the_input():
    flags = [Flag((name,), None, is_unset=True) for name in ("--bs", "--block_size", "--seed", "--img-size")]
    knobs = found("python train.py", *flags, batch=8, input_shape=(8, 1024), input_kind="sequence")
    assert {knob.name: knob.value for knob in knobs if knob.value} == {"--bs": (8,), "--block_size": (1024,)}


def test_height_and_width_move_together():
    flags = Flag(("--width",), 6000), Flag(("--height",), 4000)
    assert halved("python train.py", *flags)[0] == "python train.py --height 2000 --width 3000"
    shape = Flag(("--input-size",), (3, 512, 256))
    assert halved("python train.py --input-size 3 512 256", shape)[0].endswith("--input-size 3 256 128")


def test_a_shell_script_is_passed_the_flag_or_else_edited(tmp_path):
    (tmp_path / "go.sh").write_text('python train.py --lr 1 "$@"\n')
    assert halved("bash go.sh", BATCH)[0] == "bash go.sh --batch-size 32"
    (tmp_path / "go.sh").write_text("# python train.py -b 64\npython train.py \\\n  -b 64\n")
    line, edit = halved("bash go.sh", BATCH)
    assert line == "bash go.sh"
    assert changed(edit) == "# python train.py -b 64\npython train.py \\\n  -b 32\n"


FILES = {
    "a.json": '{"epochs": 64,\n "data": {\n  "name": "é", "batch_size": 64\n }\n}\n',
    "a.yaml": "# batch_size: 64\nepochs: 64\ndata:\n  batch_size: 64  # é\n",
    "a.toml": 'epochs = 64\n[data]\nbatch_size = 64\nname = "é"\n',
    "a.ini": "[run]\nepochs = 64\n; batch_size = 64\n[data]\nname = é\nbatch_size: 64 ; é\n",
    "a.gin": "include 'base.gin'\ntrain.epochs = 64\ntrain/load.batch_size = 64\nload.model = @net()\n",
    "train.py": 'NAME = "é"; BATCH_SIZE = 64\nEPOCHS = 64\n',
}
SAVED = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize(("name", "saved"), [(n, s) for n in FILES for s in SAVED if (n, s) != ("train.py", "utf-16")])
def test_a_file_is_changed_only_in_its_value_and_only_in_memory(tmp_path, name, saved):
    (tmp_path / name).write_bytes(SAVED[saved](FILES[name]))
    _, edit = halved(f"python train.py --config={name}")
    before, found, after = FILES[name].rpartition("size" if name != "train.py" else "SIZE")
    assert [text.encoded() for text in edit.texts.values()] == [
        SAVED[saved](before + found + after.replace("64", "32", 1))
    ]
    assert (tmp_path / name).read_bytes() == SAVED[saved](FILES[name])


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("train.py", "model.fit(x, epochs=8, batch_size=8)", "model.fit(x, epochs=8, batch_size=4)"),
        ("train.py", "def main(data, batch_size=8, epochs=8): ...", "def main(data, batch_size=4, epochs=8): ..."),
        ("train.py", "CONFIG = {'epochs': 8, 'bs': 8}", "CONFIG = {'epochs': 8, 'bs': 4}"),
        ("train.py", "H, W = 256, 128", "H, W = 128, 64"),
        ("train.py", "BS: int = 2 * 2 ** 5", "BS: int = 32"),
        ("train.py", "def go():\n    load(image_size=(64, 96))", "def go():\n    load(image_size=(32, 48))"),
        ("a.yaml", "a: {bs: &n 8, b: '8'}\nc: *n", "a: {bs: &n 4, b: '8'}\nc: *n"),
        ("a.yaml", "note: |\n  bs: 8\nbs: '8'", "note: |\n  bs: 8\nbs: '4'"),
        ("a.yaml", "crop:\n- 64\n- 32\n", "crop:\n- 32\n- 16\n"),
        ("a.yaml", "data:\n  scale: 0.5", "data:\n  scale: 0.25"),
        ("a.json", '{"test": {"bs": 8}, "train": {"bs":\n\t8}}', '{"test": {"bs": 8}, "train": {"bs":\n\t4}}'),
        ("a.toml", 'a = "bs = 8"\nb = {bs = 1_024}', 'a = "bs = 8"\nb = {bs = 512}'),
        ("a.yaml", "SIZE: [256, 256]", "SIZE: [128, 128]"),
    ],
)
def test_ways_to_write_a_setting(tmp_path, name, before, after):
    (tmp_path / name).write_text(before)
    assert changed(halved(f"python train.py {name}")[1]) == after


KINDS = {
    "work": "--steps --max_iters --epochs --test-size --train_size --val-samples --num_batches --max_eval_samples "
    "--steps-per-epoch --seed --n_train --val-crop-size --eval_accumulation_steps "
    "--num-classes --batches",
    "batch": "--batch-size --per_device_train_batch_size trainBatchSize -b --samples-per-gpu SOLVER.BATCH_SIZE",
    "evaluation-batch": "--val-batch-size --per_device_eval_batch_size test.batch_size",
    "image-size": "--image-size IMG_SIZE --imgsz",
    "sequence-length": "--seq-len --max_length --block_size",
    "workers": "--num_workers --dataloader_num_workers",
    "model-size": "--hidden --width --n_layer --fc-units",
    "accumulation": "--gradient_accumulation_steps --accumulate",
}


@pytest.mark.parametrize("kind", KINDS)
def test_names(kind):
    names = KINDS[kind].split()
    knobs = found("python train.py", *(Flag((name,), 8) for name in names))
    assert {knob.name: knob.setting for knob in knobs} == dict.fromkeys(names, Setting(kind))


def test_vary_takes_any_spelling_and_lists_what_there_is():
    knobs = found("python train.py data.crop=96", BATCH)
    assert [knob.name for knob in knobs_named(knobs, ["batch_size", "-b", "crop"])] == ["--batch-size", "data.crop"]
    with pytest.raises(OomphError) as raised:
        knobs_named(knobs, ["--rows"])
    assert raised.value.hint == "It has: data.crop, --batch-size."


def test_a_file_that_the_source_names_is_read_unless_it_holds_records(tmp_path):
    (tmp_path / "train.py").write_text('load("conf.yaml", "images.json")\n')
    (tmp_path / "conf.yaml").write_text("crop: 96\n")
    (tmp_path / "images.json").write_text('[{"height": 480, "width": 640}, {"height": 48, "width": 64}]')
    assert [knob.name for knob in found("python train.py")] == ["crop"]


@pytest.mark.parametrize(
    ("call", "wanted"),
    [
        ("feed('a', 64, 64)", "feed('a', 32, 64)"),
        ("data.Feeder(64)", "data.Feeder(32)"),
        ("DataLoader(rows, 64)", "DataLoader(rows, 32)"),
        ("rows.shuffle(64).batch(64)", "rows.shuffle(64).batch(32)"),
        ("feed(*paths, 64)", None),
        ("twice(64)", None),
    ],
)
def test_a_batch_size_given_by_position_is_found(tmp_path, call, wanted):
    (tmp_path / "train.py").write_text(f"{call}\n")
    (tmp_path / "data.py").write_text(
        "def feed(path, batch_size, count): ...\ndef twice(batch_size): ...\n"
        "class Feeder:\n    def __init__(self, batch_size): ...\n    def twice(self, seed): ...\n"
    )
    knobs = found("python train.py", files=("data.py",))
    assert [changed(knob.edit((32,))) for knob in knobs] == ([f"{wanted}\n"] if wanted else [])


@pytest.mark.parametrize(
    ("name", "before", "value", "after"),
    [
        ("train.py", "Arguments(gradient_checkpointing=False)", True, "Arguments(gradient_checkpointing=True)"),
        ("train.py", "Trainer(precision=32)", "16-mixed", 'Trainer(precision="16-mixed")'),
        ("train.py", "model.compile(optimizer='adam')", "SGD", "model.compile(optimizer='SGD')"),
        ("a.json", '{"use_amp": false}', True, '{"use_amp": true}'),
        ("a.json", '{"mixed_precision": null}', "bf16", '{"mixed_precision": "bf16"}'),
        ("a.yaml", "model:\n  grad_ckpt: no", True, "model:\n  grad_ckpt: true"),
        ("a.ini", "[a]\nremat = 0", True, "[a]\nremat = 1"),
    ],
)
def test_a_switch_is_set_in_its_files_own_syntax(tmp_path, name, before, value, after):
    (tmp_path / name).write_text(before)
    (knob,) = found(f"python train.py {name}")
    assert knob.setting in (Setting.CHECKPOINTING, Setting.PRECISION, Setting.OPTIMIZER)
    assert changed(knob.edit(value)) == after


def test_a_name_that_only_mentions_a_switch_is_none():
    names = "--gradient_checkpointing_kwargs --bf16_full_eval --no-amp --save-checkpoint --auto_find_batch_size"
    knobs = found("python train.py", *(Flag((name,), False) for name in names.split()))
    assert {knob.setting for knob in knobs} <= {None, Setting.WORK}


def test_a_value_that_the_run_showed_outranks_a_name(tmp_path):
    (tmp_path / "train.py").write_text("ROWS = 48\nheld_out = DataLoader(rest, batch_size=500)\n")
    knobs = found("python train.py", BATCH, batch=48, evaluation_batch=500, input_shape=(48, 10))
    assert [knob.name for knob in knobs if knob.setting is Setting.BATCH] == ["ROWS", "--batch-size"]
    assert [knob.number for knob in knobs if knob.setting is Setting.EVALUATION_BATCH] == [500]


def test_an_images_height_is_never_the_batch():
    flags = Flag(("--rows",), 4000), Flag(("--cols",), 6000), Flag(("--height",), 4000, "of each image in a batch")
    knobs = found("python train.py", *flags, batch=4000, input_shape=(4000, 6000, 3))
    assert {knob.setting for knob in knobs} == {Setting.IMAGE_SIZE}


def test_a_size_is_edited_with_the_switch_that_enables_it(tmp_path):
    settings = '{"flip": false, "crop_patch": %s, "patch_height": %d, "patch_width": %d}'
    (tmp_path / "a.json").write_text(settings % ("false", 256, 512))
    knob = found("python train.py a.json", input_shape=(4000, 6000, 3))[0]
    assert changed(knob.edit_for(1024)) == settings % ("true", 512, 1024)
    assert not found("python train.py a.json", batch=1, input_shape=(1, 256, 512, 3))[0].switch


def test_a_scale_is_set_by_the_pixels_that_it_gives():
    (knob,) = found("python train.py", Flag(("--scale",), 0.5), batch=1, input_shape=(1, 3, 640, 960))
    assert knob.edit_for(480).words(()) == ("python", "train.py", "--scale", "0.25")


@pytest.mark.parametrize("name", ["a.json", "a.yaml", "a.toml", "a.ini", "train.py"])
@pytest.mark.parametrize("contents", [b"", b"{bs [8", b"\x00\xff\x81 = :", b"[" * 5000, b"a: &a [{b: *a}]", b"8"])
def test_a_file_that_makes_no_sense_has_no_batch(tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    assert not any(knob.number for knob in found(f"python train.py {name}"))


def test_a_number_far_below_what_the_run_showed_is_not_that_setting(tmp_path):
    (tmp_path / "train.py").write_text("def export(batch_size=1): ...\n")
    flags = Flag(("--patch-size",), 16), Flag(("--imgsz",), 200)
    knobs = found("python train.py", *flags, batch=8, input_shape=(8, 3, 224, 224))
    assert [knob.name for knob in knobs if knob.setting] == ["--imgsz"]


def test_a_secret_that_is_a_number_is_no_knob(tmp_path):
    (tmp_path / "train.py").write_text("DB_PASSWORD = 48151623\n")
    (tmp_path / "job.yaml").write_text('db:\n  password: "7391"\napi_key: 5566778899\nmax_tokens: 512\nkey_dim: 64\n')
    knobs = found("python train.py job.yaml --password 31415926 hub.token=2718281828")
    assert {knob.name for knob in knobs} == {"max_tokens", "key_dim"}


def test_a_watched_job_records_its_flags_and_none_of_their_secrets(tmp_path):
    (tmp_path / "train.py").write_text(
        "import argparse\n"
        "parser = argparse.ArgumentParser()\n"
        "parser.add_argument('--batch-size', type=int, default=64)\n"
        "parser.add_argument('--password', type=int, default=73915486)\n"
        "parser.add_argument('--who', default='FAKE-plain')\n"
        "parser.add_argument('--token', choices=['FAKE-choice-1'])\n"
        "import sys; sys.argv += ['--who', 'fake-from-a-shell'.upper()]\n"
        "parser.parse_args()\n"
        "raise MemoryError\n"
    )
    oomph("run", "--record", "kept", "--", sys.executable, "train.py", "--token", "FAKE-choice-1", cwd=tmp_path)
    written = "".join(path.read_text() for path in (tmp_path / "kept").iterdir())
    assert "FAKE" not in written and "73915486" not in written
    recording = Reader("kept").read()
    knob = knobs_of(recording.run.command, recording.discoveries, Training())[0]
    assert (knob.name, knob.number) == ("--batch-size", 64)
