"""Dry runs of TensorFlow and Keras, against real runs on the CPU and on a virtual GPU."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

from benchmarks.cases import true_peak
from tests.plan.conftest import SCRIPTS, phases, planned
from tests.support import GIB, MIB, advice, oomph, python_for, shared, slugs

JOBS = SCRIPTS / "tensorflow"
ONE_THREAD = {"TF_NUM_INTEROP_THREADS": "1", "TF_NUM_INTRAOP_THREADS": "2", "TF_ENABLE_ONEDNN_OPTS": "0"}
ON_CPU = ("--device", "cpu", "--memory", "1TiB", "--")
V1 = "import numpy as np, tensorflow as tf\n"
V2 = "import keras, numpy as np, tensorflow as tf\n"
REAL_PEAKS = {
    (case["script"], *case["args"]): case["cpu_peak_bytes"]
    for case in json.loads((JOBS / "tensorflow.json").read_text())
}


@pytest.fixture
def plan_v1(tmp_path):
    """Plans a script on TensorFlow 1.15. Its first line is line 2."""

    def run(source, *options):
        (tmp_path / "train.py").write_text(V1 + textwrap.dedent(source).lstrip("\n"))
        return planned(*(options or ("--gpu", "t4")), "--", python_for("tf1"), "train.py", cwd=tmp_path)

    return run


def founding(script, *options):
    return planned(*options, "--", python_for("tf1"), shared(f"scenarios/{script}"))


@pytest.mark.parametrize("style", ["recurrent", "dataset", "queues", "adversaries", "estimator", "keras"])
def test_a_session_job_is_within_five_percent_of_its_real_run(style):
    report = planned(*ON_CPU, python_for("tf1"), JOBS / "sessions.py", style, env=ONE_THREAD)
    assert report["verdict"] == "fits", report["summary"]
    assert report["peak"]["tensor_bytes"] == pytest.approx(REAL_PEAKS["sessions.py", style]["tf1"], rel=0.05)


@pytest.mark.parametrize("style", [("unet",), ("recurrent", "2"), ("by_hand",)], ids=" ".join)
def test_a_keras_or_eager_job_is_within_five_percent_of_its_real_run(style):
    report = planned(*ON_CPU, sys.executable, JOBS / "functions.py", *style, env=ONE_THREAD)
    assert report["verdict"] == "fits", report["summary"]
    assert report["peak"]["tensor_bytes"] == pytest.approx(REAL_PEAKS["functions.py", *style]["tf"], rel=0.05)


def test_a_loop_over_a_data_set_inside_a_function_is_followed():
    report = planned(*ON_CPU, sys.executable, JOBS / "functions.py", "whole_epoch", env=ONE_THREAD)
    assert report["verdict"] == "fits", report["summary"]
    assert report["peak"]["tensor_bytes"] == pytest.approx(REAL_PEAKS["functions.py", "whole_epoch"]["tf"], rel=0.1)


@pytest.mark.parametrize(("read", "mebibytes"), [("None", 128), ("weight.read_value()", 192)])
def test_a_variable_is_copied_only_if_it_changes_while_it_is_read(plan_v1, read, mebibytes):
    report = plan_v1(f"""
        tf.enable_eager_execution()
        weight = tf.Variable(tf.ones([4096, 4096]))
        change, before = tf.ones([4096, 4096]), {read}
        step = tf.function(lambda: [weight.assign_add(change, read_value=False), None][1])
        {"; ".join(["step()"] * 20)}
    """)
    assert report["peak"]["tensor_bytes"] == pytest.approx(mebibytes * MIB, rel=0.01)


def test_a_volumes_gradient_unfolds_as_much_as_this_processors_cache_holds():
    job = [python_for("tf1"), JOBS / "sessions.py", "volumes"]
    real = true_peak(job, "tf1", shared("tools"))
    assert planned(*ON_CPU, *job, env=ONE_THREAD)["peak"]["tensor_bytes"] == pytest.approx(real, rel=0.05)


def test_a_sum_over_scattered_axes_makes_a_transposed_copy_on_a_gpu(plan_v1):
    source = """
        x = tf.placeholder(tf.float32)
        tf.Session().run(tf.reduce_sum(x, {}), {{x: np.ones((64, 64, 64, 64), "float32")}})
    """
    peaks = [plan_v1(source.format(axes))["peak"]["tensor_bytes"] for axes in ([0, 1], [0, 2])]
    assert peaks == pytest.approx([64 * MIB, 128 * MIB], rel=0.01)


def test_a_session_on_tensorflow_2_runs_in_the_executors_order():
    """Other orders are a tenth lower on this job."""
    case = next(c for c in json.loads(shared("scenarios/tensorflow.json").read_text()) if "rcnn" in c["script"])
    report = planned(*ON_CPU, sys.executable, shared(f"scenarios/{case['script']}"), *case["args"], env=ONE_THREAD)
    assert report["peak"]["tensor_bytes"] == pytest.approx(case["cpu_peak_bytes"]["tf"], rel=0.02)


def test_the_real_allocator_makes_do_with_what_was_planned():
    job = [python_for("tf1"), JOBS / "sessions.py", "queues"]
    peak = planned(*ON_CPU, *job, env=ONE_THREAD)["peak"]
    assert peak["reserved_bytes"] < 2 * peak["tensor_bytes"]
    capped = {
        "TF_CPU_ALLOCATOR_USE_BFC": "true",
        "TF_CPU_BFC_MEM_LIMIT_IN_MB": str(int(peak["reserved_bytes"] * 1.15 / MIB)),
    }
    subprocess.run(job, capture_output=True, env={**os.environ, **ONE_THREAD, **capped}, timeout=200, check=True)


def test_a_photograph_is_too_large_for_the_first_convolutions():
    report = founding("segment_v1.py", "--memory", 11_332_606_362)
    assert (report["verdict"], slugs(report)[0]) == ("does-not-fit", "activations")
    assert {found["module"] for found in report["peak"]["by_module"][:2]} == {"conv1_1", "conv1_2"}
    assert report["peak"]["largest"][0]["shape"] == [1, 4000, 6000, 64]
    assert report["peak"]["by_role"]["other"] < MIB  # the CPU's kernels would take 55 GB
    assert "smaller-batch" in advice(report, "wont_help")
    assert report["plan"]["host"]["resident_bytes"] < GIB


def test_a_dense_layer_is_named_beside_the_trunk_on_a_capped_card():
    report = founding("rcnn_head_v1.py", "--gpu", "gtx 950m 4gb")
    assert report["verdict"] == "does-not-fit"
    assert report["failure"]["facts"]["allowed_bytes"] == int(report["plan"]["device"]["memory_bytes"] * 0.8)
    assert set(slugs(report)[:2]) == {"model-state", "activations"}
    state = next(finding for finding in report["findings"] if finding["slug"] == "model-state")
    assert "fc6 has 25088 x 4096 weights: 392 MiB, as much again for their gradient" in " ".join(state["evidence"])
    assert "is the zeros that its slots began as" in " ".join(state["evidence"])
    assert "allow-growth" in advice(report, "wont_help")
    fc6 = [tensor for tensor in report["peak"]["largest"] if tensor["shape"] == [25088, 4096]]
    assert {tensor["role"] for tensor in fc6} == {"parameters", "gradients", "optimizer"}
    assert {tensor["site"]["line"] for tensor in fc6 if tensor["role"] == "gradients"} <= {23, 24}


def test_the_last_evaluation_is_reached():
    report = founding("mnist_eval_v1.py", "--memory", "1GiB")
    assert (report["verdict"], report["failure"]["phase"]) == ("does-not-fit", "evaluation")
    assert report["findings"][0]["site"]["line"] == 66
    assert report["plan"]["steps"] == 20_000 and phases(report)["backward"] < 100 * MIB


def test_a_growing_graph_fails_at_the_first_save_past_its_limit(plan_v1):
    report = plan_v1("""
        weight = tf.Variable(tf.ones([100]))
        train, saver, sess = tf.train.AdamOptimizer().minimize(tf.reduce_sum(weight)), tf.train.Saver(), tf.Session()
        sess.run(tf.global_variables_initializer())
        for step in range(1, 5001):
            with tf.device("/cpu:0"):
                sess.run(tf.sin(np.random.rand(1 << 17)))
            sess.run(train)
            if step % 300 == 0:
                saver.save(sess, "model")
    """)
    assert (report["failure"]["kind"], slugs(report)) == ("graph-limit", ["graph-growth"])
    assert report["findings"][0]["site"]["line"] == 7
    assert report["plan"]["saving_fails_at_step"] == 2100  # a MiB each step passes 2 GiB at about step 2,048


def test_a_graph_that_grows_fast_is_not_watched_until_it_fills_the_ram():
    report = founding("denoise_v1.py", "--gpu", "t4")
    assert (slugs(report), report["plan"]["saving_fails_at_step"]) == (["graph-growth"], 500)
    assert report["plan"]["steps_run"] < 16  # of 7.5 MiB each


def test_each_tower_has_its_own_figure():
    report = planned("--gpu", "t4", "--", python_for("tf1"), JOBS / "sessions.py", "towers")
    first, second = (device["tensor_bytes"] for device in report["plan"]["devices"])
    assert second == pytest.approx(3 * 24 * MIB, rel=0.02)  # its rows, their hidden layer and its gradient
    assert first < second
    assert report["peak"]["by_role"]["optimizer"] == 0 and report["plan"]["host"]["tensor_bytes"] >= 48 * MIB


def test_a_detector_on_two_towers_keeps_its_batch_and_finds_few_boxes(plan_v1):
    source = """
        images = tf.placeholder(tf.float32, [None, None, None, 3])
        maps = []
        for gpu, share in enumerate(tf.split(images, 2)):
            with tf.device(f"/gpu:{gpu}"):
                maps.append(tf.layers.conv2d(tf.layers.conv2d(share, 256, 3, activation="relu"), 6, 1))
        train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(maps), colocate_gradients_with_ops=True)
        sess, batch_size = tf.Session(), 16
        sess.run(tf.global_variables_initializer())
        for side in [64] * 6 + [1024]:
            sess.run(train, {images: np.zeros((batch_size, side, side, 3), "float32")})
        scores = 1 / (1 + np.exp(-sess.run(maps[0], {images: np.zeros((2, 64, 64, 3))})[..., 4]))
        assert (scores > 0.05).sum() == 1
    """
    report = plan_v1(source, "--gpu", "t4", "--gpus", 2)
    assert report["verdict"] == "does-not-fit" and not report["plan"].get("error")
    finding = report["findings"][0]
    assert "steps fit" not in " ".join(finding["evidence"])  # it is a larger batch, and no later stage
    assert "from 16 to" in json.dumps(finding)


def test_a_costly_evaluation_that_grows_late_is_run_again(plan_v1):
    report = plan_v1("""
        side = tf.placeholder(tf.int32, [])
        weight = tf.Variable(tf.ones([]))
        scores = tf.fill([3000, 3000], weight) * tf.reduce_sum(tf.sin(tf.fill([tf.maximum(side, 8000), 4096], weight)))
        train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(weight))
        sess = tf.Session()
        sess.run(weight.initializer)
        for step in range(100_000):
            sess.run(train)
            if step % 1000 == 500:
                sess.run(scores, {side: step})
    """)
    assert report["peak"]["tensor_bytes"] >= 99_500 * 4096 * 4


def test_a_branch_on_made_up_values_counts_both_sides(plan_v1):
    report = plan_v1("""
        x = tf.Variable(tf.random_normal([1024, 1024]))
        y = tf.cond(tf.reduce_sum(x) > 0, lambda: tf.reduce_sum(x), lambda: tf.reduce_sum(tf.sin(tf.tile(x, [64, 1]))))
        with tf.Session() as sess:
            sess.run(x.initializer)
            sess.run(y)
    """)
    assert report["peak"]["tensor_bytes"] == pytest.approx(260 * MIB, rel=0.01)
    assert [made_up["steers"] for made_up in report["plan"]["made_up"]] == ["branch"]


def test_a_loop_whose_end_cannot_be_known_is_not_said_to_fit(plan_v1):
    report = plan_v1("""
        x = tf.Variable(tf.random_normal([100]))
        y = tf.while_loop(lambda v: tf.reduce_sum(v) < 5, lambda v: v * 2, [x])
        with tf.Session() as sess:
            sess.run(x.initializer)
            sess.run(y)
    """)
    assert report["verdict"] == "cannot-tell" and "a loop in the graph" in report["summary"]


def test_a_stalled_queue_is_stopped_with_its_line(plan_v1):
    report = plan_v1("tf.Session().run(tf.FIFOQueue(1, tf.float32).dequeue())", "--gpu", "t4", "--timeout", 10)
    assert report["verdict"] == "cannot-tell" and "train.py:2" in report["summary"]


def test_a_data_set_in_ram_is_judged_with_its_line(plan_v1):
    source = """
        images = [np.ones((256, 256, 32)) for _ in range(40)]
        with tf.Session() as sess:
            sess.run(tf.Variable(tf.zeros([100])).initializer)
    """
    report = plan_v1(source, "--gpu", "t4", "--ram", "512MiB")
    assert (report["verdict"], report["failure"]["kind"], slugs(report)) == (
        "does-not-fit",
        "host-oom",
        ["host-memory"],
    )
    assert 640 * MIB < report["plan"]["host"]["total_bytes"] < 1200 * MIB


def test_records_and_checkpoints_are_read_back_and_no_file_changes(plan_v1, tmp_path):
    (tmp_path / "model.index").write_text("real")
    report = plan_v1("""
        with tf.python_io.TFRecordWriter("rows.tfrecord") as writer:
            writer.write(bytes(1 << 20))
        row = tf.decode_raw(tf.data.TFRecordDataset(["rows.tfrecord"]).make_one_shot_iterator().get_next(), tf.uint8)
        weight, step, saver = tf.Variable(tf.ones([2048, 2048])), tf.Variable(7), tf.train.Saver()
        with tf.Session() as sess:
            sess.run(tf.global_variables_initializer())
            assert sess.run(tf.cast(row, tf.float32) * weight[0, 0]).shape == (1 << 20,)
            sess.run(tf.write_file("model.index", "made up"))
            saver.save(sess, "model")
        with tf.Session() as sess:
            saver.restore(sess, "model")
            assert sess.run(step) == 7 and sess.run(weight).shape == (2048, 2048)
    """)
    assert report["verdict"] == "fits", report["summary"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.index", "train.py"]
    assert (tmp_path / "model.index").read_text() == "real"


def test_eager_code_on_tensorflow_1_is_not_really_run(plan_v1):
    report = plan_v1("tf.enable_eager_execution()\nx = tf.ones([1 << 16, 1 << 16]) @ tf.ones([1 << 16, 1 << 14])")
    assert report["peak"]["tensor_bytes"] == 24 * GIB and report["verdict"] == "does-not-fit"


def test_a_keras_model_of_gigabytes_is_mirrored_and_takes_no_ram(plan):
    source = """
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.set_logical_device_configuration(gpu, [tf.config.LogicalDeviceConfiguration(memory_limit=4096)])
        class Same(keras.Layer):
            def call(self, x):
                return x
        with tf.distribute.MirroredStrategy().scope():
            model = keras.Sequential([keras.Input((16384,)), Same(),
                                      keras.layers.Dense(16384)])
            model.compile("adam", "mse")
        rows = np.zeros((4096, 16384), "float32")
        history = model.fit(rows[:256], rows[:256], epochs=500, verbose=0).history
        assert len(history["loss"]) == 500 and model.get_weights()[0].shape == (16384, 16384)
    """
    report = plan(source, "--gpu", "t4", "--gpus", 2, prelude=V2)
    assert report["plan"]["doubts"] == [] and report["plan"]["steps"] == 4000
    assert [device["verdict"] for device in report["plan"]["devices"]] == ["does-not-fit"] * 2
    assert (slugs(report)[0], report["failure"]["facts"]["allowed_bytes"]) == ("memory-cap", 4 * GIB)
    assert report["peak"]["by_role"]["parameters"] == pytest.approx(GIB, rel=0.01)
    assert next(t["site"]["line"] for t in report["peak"]["largest"] if t["role"] == "parameters") == 9
    assert report["plan"]["host"]["resident_bytes"] < 1.5 * GIB


def test_fit_puts_whole_arrays_on_the_device_and_half_floats_halve_activations(plan):
    source = """
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(8192, activation="relu"), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(np.ones((1 << 19, 128), "float32"), np.ones(1 << 19, "float32"), batch_size=4096, verbose=0)
    """
    peak = plan(source, prelude=V2)["peak"]
    assert peak["largest"][0]["shape"] == [1 << 19, 128] and peak["largest"][0]["role"] == "inputs"
    assert (peak["largest"][1]["shape"], peak["largest"][1]["dtype"]) == ([4096, 8192], "float16")


def test_a_graph_that_grows_in_a_loop_of_two_steps_gets_a_patch_that_was_tried(tmp_path):
    (tmp_path / "train.py").write_text(
        """import numpy as np, tensorflow as tf
x = tf.placeholder(tf.float64, [None, 1024])
steps = [tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.layers.dense(x, 8))) for _ in range(2)]
saver = tf.train.Saver()
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for turn in range(100000):
        rows = np.ones((512, 1024)) * turn
        batch = session.run(tf.nn.l2_normalize(rows))
        session.run(steps[0], {x: batch})
        session.run(steps[1], {x: batch})
        if (turn + 1) % 10 == 0:
            saver.save(session, "./model")
"""
    )
    done = oomph("plan", "--format", "json", "--gpu", "t4", "--", python_for("tf1"), "train.py", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (report["findings"][0]["slug"], report["findings"][0]["site"]["line"]) == ("graph-growth", 9)
    assert report["plan"]["saving_fails_at_step"] == 2 * 520  # 4 MiB a turn
    assert report["fix"]["verified"] and "placeholder(tf.float64)\n" in report["fix"]["patch"]


def test_a_mask_over_fed_labels_has_its_true_size_unless_they_may_be_made_up(tmp_path):
    source = """import sys, numpy as np, tensorflow as tf
image, labels = tf.placeholder(tf.float32, [None, 52, 52, 8]), tf.placeholder(tf.float32, [None, 52, 52, 5])
scores = tf.layers.conv2d(image, 5, 1)
truth = tf.boolean_mask(labels[..., :4], labels[..., 4] > 0.5)
loss = tf.reduce_mean(tf.abs(tf.reshape(scores[..., :4], [-1, 1, 4]) - truth[None]))
step = tf.train.AdamOptimizer().minimize(loss)
weights, given = tf.Variable(tf.random_normal([64, 128])), tf.placeholder(tf.float32)
pixels, fed = np.zeros((32, 52, 52, 8)), np.zeros((32, 52, 52, 5))
fed[0, :2, :50] = 1
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    session.run([weights, tf.assign(weights, given)], {given: np.ones((64, 128))})  # as Keras saves and loads
    for _ in range(5):
        session.run(step, {image: pixels, labels: session.run(scores, {image: pixels}) if sys.argv[1:] else fed})
"""
    (tmp_path / "train.py").write_text(source)
    report = planned("--gpu", "t4", "--", python_for("tf1"), "train.py", cwd=tmp_path)
    assert (report["verdict"], report["peak"]["largest"][0]["shape"]) == ("fits", [32 * 52 * 52, 100, 4])
    assert planned("--gpu", "t4", "--", python_for("tf1"), "train.py", "own", cwd=tmp_path)["verdict"] == "cannot-tell"


def test_a_custom_operation_has_the_shape_that_is_declared_and_its_gradient_has_its_inputs():
    report = planned("--gpu", "t4", "--", python_for("tf1"), JOBS / "custom_operations.py", "declared")
    assert report["verdict"] == "fits", report["summary"]
    assert report["peak"]["tensor_bytes"] == pytest.approx(2 * 4096 * 8192 * 4, rel=0.01)  # features and gradient


def test_a_custom_operation_of_unknown_size_is_one_doubt_at_the_users_line():
    report = planned("--gpu", "t4", "--", sys.executable, JOBS / "custom_operations.py", "unknown")
    assert report["verdict"] == "cannot-tell"
    [doubt] = report["plan"]["doubts"]
    assert "custom operation Pool gives" in doubt and doubt.endswith("custom_operations.py:34")
    assert report["plan"]["steps_run"] == 1


FILLED_BY_A_THREAD = """
    import threading, time
    photo, made = tf.placeholder(tf.float32), []
    queue = tf.FIFOQueue(50, [tf.float32], shapes=[[64, 64, 3]])
    fill, batch = queue.enqueue([photo]), queue.dequeue_many(2)
    step = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.layers.conv2d(batch, 8, 3)))
    def feed():
        while not done:
            made.append(session.run(fill, {photo: np.ones((64, 64, 3))}))
            time.sleep(0.1)
    session, done, thread = tf.Session(), False, threading.Thread(target=feed)
    session.run(tf.global_variables_initializer())
    thread.start()
    session.run(step), session.run(step)
    before = len(made)
    [session.run(step) for _ in range(20)]
    assert len(made) <= before + 2
    done = True
    thread.join()
"""


def test_a_thread_that_fills_a_queue_is_held_back_and_can_still_be_joined(plan_v1):
    report = plan_v1(FILLED_BY_A_THREAD)
    assert report["verdict"] == "fits", report["summary"]
    assert report["plan"]["steps_run"] == 22


def test_a_job_that_has_run_out_is_not_left_to_work_on_huge_results(plan_v1):
    report = plan_v1("""
        photo = tf.placeholder(tf.float32, [1, None, None, 3])
        scores = tf.layers.conv2d(tf.layers.conv2d(photo, 256, 3), 8, 1)
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            session.run(scores, {photo: np.zeros((1, 4000, 6000, 3), "float32")})
        raise RuntimeError("it went on")
    """)
    assert report["verdict"] == "does-not-fit" and "at least" in report["summary"]
    assert report["plan"]["error"] is None and "ended early" in report["plan"]["doubts"][0]


def test_an_old_detector_is_planned_through_its_python_functions_and_its_varying_images(plan_v1):
    report = plan_v1("""
        image = tf.placeholder(tf.float32, [1, None, None, 3])
        weights = tf.get_variable("w", [3, 3, 3, 65536], initializer=tf.constant_initializer(np.ones((3, 3, 3, 65536))))
        scores = tf.nn.conv2d(image, weights, 1, "SAME")
        def checked(boxes):
            assert (boxes == 7).all()
            return boxes
        boxes = tf.py_func(lambda _: np.full(10, 7, "float32"), [tf.reduce_max(scores)], tf.float32)
        boxes = tf.py_func(checked, [tf.reshape(boxes, [2, 5])], tf.float32)
        step = tf.train.GradientDescentOptimizer(1).minimize(tf.reduce_sum(scores) * tf.reduce_sum(boxes))
        assert tf.get_default_graph().as_graph_def().ByteSize() < 1 << 20
        sides = (np.int64(side) for side in np.random.RandomState(0).choice([24, 32, 40], 5000))
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for turn in range(5000):
                session.run(step, {image: np.ones((1, 24, sides.send(None), 3))})
    """)
    assert report["verdict"] == "fits", report["summary"]
    assert report["plan"]["steps"] == 5000 > 10 * report["plan"]["steps_run"]
    assert report["peak"]["by_role"]["parameters"] == 27 * 65536 * 4
