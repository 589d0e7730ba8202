"""Plans TensorFlow, Keras and JAX jobs that each meet one long batch late, and says which of those were missed.

python benchmarks/plan_late_work.py [--tf1 PYTHON]
"""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from oomph.catalog.gpus import find_gpu
from oomph.doctor.plan import report_on
from oomph.launch.dry_run import Options, dry_run

SCRIPTS = Path(__file__).parent.parent / "tests" / "plan" / "scripts"


def faults_in(command: Sequence[object], lengths: Sequence[int] = ()) -> list[str]:
    """`command` is an interpreter, a script and its arguments. `lengths` name its jobs; none means all."""
    card = find_gpu("t4")
    wanted = lengths or list(map(int, re.findall(r"^def \w+_(\d{4})\(", Path(str(command[1])).read_text(), re.M)))
    run = dry_run(tuple(map(str, (*command, *wanted))), card, Options(), lambda notice: None)
    report = report_on(run, (card,), on_cpu=False)
    seen = {side for record in run.records for origin in record.origins for side in origin.shape}
    faults = [f"job {length} never met its long batch" for length in wanted if length not in seen]
    if report.verdict != "fits":
        faults.append(report.summary)
    if report.plan.steps_run * 20 > report.plan.steps:
        faults.append(f"{report.plan.steps_run:,} of {report.plan.steps:,} steps really ran")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tf1", help="an interpreter with TensorFlow 1.15 and Keras 2.3")
    old, new = parser.parse_args().tf1, sys.executable
    keras, sessions = SCRIPTS / "late_keras.py", SCRIPTS / "tensorflow" / "late_sessions.py"
    settings = [
        ("Keras 2.3", "tensorflow", (old, keras, "keras")),
        ("tf.keras 1.15", "tensorflow", (old, keras, "tensorflow.keras")),
        ("sessions and Estimator", "tensorflow", (old, sessions)),
        ("Keras 2 on TensorFlow 2", "tensorflow", (new, keras, "tf_keras")),
        *((f"Keras 3 on {name}", name, (new, keras, "keras")) for name in ("tensorflow", "jax", "torch")),
        ("tf.function", "tensorflow", (new, SCRIPTS / "tensorflow" / "late_functions.py")),
        ("JAX", "jax", (new, SCRIPTS / "jax" / "late.py")),
    ]
    failures = 0
    for name, back_end, command in settings:
        if command[0]:
            os.environ["KERAS_BACKEND"] = back_end
            faults = faults_in(command)
            failures += len(faults)
            print(f"{name}: {'; '.join(faults) or 'all were met, and it fits'}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
